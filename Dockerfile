# ROOTFS=prebuilt takes the files from dist/rootfs instead of compiling, and pulls nothing. `make image` fills it.
ARG ROOTFS=compiled

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crds crds
COPY src src
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo rustc --locked --release --bin inquest -- -C target-feature=+crt-static \
    && install -D target/release/inquest /rootfs/inquest \
    && install -D -m 644 -t /rootfs/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt

FROM scratch AS compiled
COPY --from=build /rootfs /

FROM scratch AS prebuilt
COPY dist/rootfs /

FROM ${ROOTFS}
LABEL org.opencontainers.image.title=inquest org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /LICENSE
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/inquest"]
CMD ["run"]
