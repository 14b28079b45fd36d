# The image that ./dev package makes, for those who would rather have Docker or Podman build it:
#   docker build --file Containerfile --tag localhost/tranche:0.1.0 .
FROM docker.io/library/debian:12 AS build
COPY --from=docker.io/mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates
COPY . /tranche
RUN /tranche/dev package

FROM scratch
COPY --from=build /tranche/build/dist/image /
ENV PATH=/usr/local/bin:/usr/bin:/bin
CMD ["tranche", "--help"]
