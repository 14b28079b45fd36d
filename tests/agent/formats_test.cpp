// The files that the agent reads: the kubelet's, the toolkit's, the administrator's and its own.
#include "agent/device_plugin/checkpoint.h"
#include "agent/inject/cdi.h"
#include "agent/inject/driver_files.h"
#include "agent/node.h"
#include "support/scratch.h"
#include "util/failure.h"

namespace tranche::test {
namespace {

using testing::ElementsAre;

template <typename T>
std::string errorOf(const Result<T>& result) {
  return result ? "no error" : std::string(result.error().message());
}

/// The answer sets TRANCHE_ALLOCATION to t00000000000000a1.
std::string checkpointWith(const std::string& deviceIds) {
  return R"({"Data":{"PodDeviceEntries":[{"PodUID":"u","ContainerName":"app","ResourceName":"nvidia.com/gpu","DeviceIDs":)" +
         deviceIds +
         R"(,"AllocResp":"CicKElRSQU5DSEVfQUxMT0NBVElPThIRdDAwMDAwMDAwMDAwMDAwYTE="}],"RegisteredDevices":{}},"Checksum":1})";
}

TEST(Checkpoint, BothOfTheKubeletsFormsAreRead) {
  for (const char* ids : {R"(["a","b"])", R"({"-1":["a","b"]})", R"({"0":["a"],"1":["b"]})"}) {
    const Allocation allocation = orFail(parseCheckpoint(checkpointWith(ids))).at(0);
    EXPECT_EQ(allocation.podUid + " " + allocation.container + " " + allocation.tenantId(),
              "u app t00000000000000a1");
    EXPECT_THAT(allocation.slots, ElementsAre("a", "b"));
  }
  EXPECT_TRUE(orFail(parseCheckpoint(R"({"Data":{"PodDeviceEntries":null}})")).empty());
}

TEST(Checkpoint, AnUnknownFormIsNotGuessedAt) {
  for (const std::string& text : {std::string(), std::string("[]"), std::string(R"({"Data":{}})"),
                                  checkpointWith("7"), checkpointWith(R"(["a"])").substr(0, 150)}) {
    EXPECT_THAT(errorOf(parseCheckpoint(text)), HasSubstr("does not know")) << text;
  }
}

TEST(Checkpoint, AnIdThatCouldNameAnotherFolderIsNotOurs) {
  EXPECT_EQ((Allocation{{}, {}, {}, {}, {{{"TRANCHE_ALLOCATION", "t../../../../etc/"}}, {}, {}, {}}}
                 .tenantId()),
            "");
}

TEST(Record, VersionOneOpensWhole) {
  const std::string text = readFile(TRANCHE_SAMPLES "/record-1.json");
  const Tenant tenant = orFail(Tenant::parse(text));
  EXPECT_EQ(Json::parse(tenant.toText()), Json::parse(text));
  EXPECT_THAT(std::string(tenant.grant().text().view()),
              HasSubstr(uuidOf(0) + " memory=3145728000 ceiling=60 share=30 priority=0\n"));
  EXPECT_THAT(errorOf(Tenant::parse(R"({"version": 2})")), HasSubstr("its version is 2"));
  EXPECT_FALSE(Tenant::parse(R"({"version": 1, "id": 5})"));
}

class Cdi : public TwoCards {
 protected:
  Result<Json> specOf(const std::string& devices, size_t card) {
    writeFile(scratch / "nvidia.yaml", R"(
cdiVersion: 0.5.0
kind: nvidia.com/gpu
containerEdits:
  deviceNodes: [{path: /dev/nvidiactl, major: 195}]
  hooks: [{hookName: createContainer, path: /usr/bin/nvidia-cdi-hook, args: ["1"]}]
devices:
)" + devices);
    return specFor(orFail(readToolkitSpec(std::array{scratch.path()})), "t1",
                   std::span(state.discovery.gpus).subspan(card, 1));
  }

  Scratch scratch;
};

TEST_F(Cdi, AContainersSpecHasTheDriverAndItsOwnCardAlone) {
  const std::string devices = R"(
- {name: all, containerEdits: {deviceNodes: [{path: /dev/nvidia1}, {path: /dev/nvidia0}]}}
- {name: "0", containerEdits: {deviceNodes: [{path: /dev/nvidia1}, {path: /dev/dri/card1}]}})";
  EXPECT_EQ(orFail(specOf(devices, 1)),
            Json::parse(R"({"cdiVersion": "0.5.0", "kind": "tranche.dev/gpu", "devices": [
    {"name": "t1", "containerEdits": {
      "deviceNodes": [{"path": "/dev/nvidiactl", "major": 195}, {"path": "/dev/nvidia1"}, {"path": "/dev/dri/card1"}],
      "hooks": [{"hookName": "createContainer", "path": "/usr/bin/nvidia-cdi-hook", "args": ["1"]}]}}]})"));
  EXPECT_THAT(errorOf(specOf(devices, 0)), HasSubstr("no device for /dev/nvidia0"));
}

TEST_F(Cdi, TheRuntimeMustSayThatItReadsOurFolder) {
  EXPECT_EQ(whyCdiIsIgnored(R"({"enableCDI": true, "cdiSpecDirs": ["/etc/cdi", "/run/cdi/"]})",
                            "/var/run/cdi"),
            "");
  for (const char* config : {"", "{}", R"({"enableCDI": false, "cdiSpecDirs": ["/var/run/cdi"]})",
                             R"({"enableCDI": true, "cdiSpecDirs": ["/etc/cdi"]})"}) {
    EXPECT_NE(whyCdiIsIgnored(config, "/var/run/cdi"), "") << config;
  }
}

TEST(DriverFiles, OnlyThoseOfTheRunningVersionAreTaken) {
  const Scratch root;
  fs::create_directories(root / "usr/lib64");
  for (const std::string name :
       {"libcuda.so.570.1", "libcuda.so.580.2", "libnvidia-gpucomp.so.580.2"}) {
    writeFile(root / ("usr/lib64/" + name), name);
  }
  const std::vector<DriverFiles::Library> libraries =
      findDriverFiles(root.path(), "580.2").value().libraries;
  ASSERT_EQ(libraries.size(), 2);
  EXPECT_EQ(readFile(libraries[0].file), "libcuda.so.580.2");
  EXPECT_THAT(libraries[0].names, ElementsAre("libcuda.so.1", "libcuda.so"));
  EXPECT_EQ(libraries[1].names.front(), "libnvidia-gpucomp.so.580.2");
  EXPECT_FALSE(findDriverFiles(root.path(), "590.3"));
}

TEST(Driver, IsFoundWhereTheGpuOperatorPutsIt) {
  const Scratch host;
  EXPECT_EQ(findDriverRoot(host.path()), "/");
  fs::create_directories(host / "run/nvidia/driver/usr/lib64");
  writeFile(host / "run/nvidia/driver/usr/lib64/libnvidia-ml.so.1", "");
  EXPECT_EQ(findDriverRoot(host.path()), "/run/nvidia/driver");
}

TEST(NodeConfig, AnEmptyListOrSectionIsNoMistake) {
  const Scratch scratch;
  writeFile(scratch / "config", "{nodeconfig: [], nvidia: {}}");
  EXPECT_TRUE(kube::readNodeConfig(scratch / "config", "n", {}));
  EXPECT_TRUE(kube::readDeviceConfig(scratch / "config"));
}

TEST(NodeConfig, ThisNodesKeysOverrideAndMistakesAreNamed) {
  const Scratch scratch;
  const auto read = [&](const std::string& keys) {
    writeFile(scratch / "config.json",
              R"({"nodeconfig": [{"name": "other", "devicesplitcount": 2}, {"name": "n", )" + keys +
                  "}]}");
    return kube::readNodeConfig(scratch / "config.json", "n", {});
  };
  const kube::NodeConfig config =
      orFail(read(R"("devicecorescaling": 1.5, "filterdevices": {"uuid": ["u"], "index": [3]})"));
  EXPECT_EQ(config.sharing.capacityOf(1000), (placement::Use{10, 1000, 150}));
  EXPECT_THAT(config.hiddenUuids, ElementsAre("u"));
  EXPECT_THAT(config.hiddenIndexes, ElementsAre("3"));
  for (const char* keys :
       {R"("devicesplitcount": "many")", R"("devicememoryscaling": -1)",
        R"("operatingmode": "mig")", R"("filterdevices": [1])", R"("filterdevices": {"index": 1})",
        R"("filterdevices": {"indexes": [1]})", R"("filterdevices": {"index": ["GPU-1"]})"}) {
    EXPECT_THAT(errorOf(read(keys)), HasSubstr("config.json, node n: ")) << keys;
  }
}

}  // namespace
}  // namespace tranche::test
