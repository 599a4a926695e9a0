FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --all-features --profile dist --path . --root /installed

FROM debian:trixie-slim
# Object stores and alert channels are reached over TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 tieout \
    && install --directory --owner tieout /data
COPY --from=build /installed/bin/tieout /usr/local/bin/tieout
USER 10001
WORKDIR /data
ENTRYPOINT ["tieout"]
CMD ["--help"]
