#!/bin/bash
# Writes an image of one layer to standard output: oci_image.sh ROOT NAME COMMAND_AS_JSON [NAME=VALUE]
# It is an OCI archive, which docker load also takes.
set -euo pipefail
readonly root=$1 name=$2 command=$3 variable=${4:+, \"$4\"}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/blobs/sha256"

# Stores standard input, and prints the fields that describe it.
blob() {
  cat >"$work/new"
  local size digest
  size=$(stat -c %s "$work/new")
  digest=$(sha256sum "$work/new" | cut -d ' ' -f 1)
  mv "$work/new" "$work/blobs/sha256/$digest"
  echo "\"mediaType\": \"application/vnd.oci.image.$1\", \"size\": $size, \"digest\": \"sha256:$digest\""
}

architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
layer=$(tar --create --directory "$root" --owner 0 --group 0 --numeric-owner . | blob layer.v1.tar)
config=$(
  blob config.v1+json <<END
{"architecture": "$architecture", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"$variable], "Cmd": $command},
 "rootfs": {"type": "layers", "diff_ids": [${layer##* }]}}
END
)
manifest=$(
  blob manifest.v1+json <<END
{"schemaVersion": 2, "config": {$config}, "layers": [{$layer}]}
END
)
echo '{"imageLayoutVersion": "1.0.0"}' >"$work/oci-layout"
cat >"$work/index.json" <<END
{"schemaVersion": 2, "manifests": [{$manifest,
  "annotations": {"io.containerd.image.name": "$name", "org.opencontainers.image.ref.name": "$name"}}]}
END
cat >"$work/manifest.json" <<END
[{"Config": "blobs/sha256/${config##*:}, "RepoTags": ["$name"], "Layers": ["blobs/sha256/${layer##*:}]}]
END
tar --create --directory "$work" --owner 0 --group 0 oci-layout index.json manifest.json blobs
