# From the repository's root: docker build -f deploy/Dockerfile -t firegate .
FROM rust:1.95-slim-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends cmake g++ make
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out && mkdir /out/data

# The C library and the certificate authorities; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/firegate /usr/local/bin/firegate
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# The default ledger and key file, in ./data, fall on the volume.
WORKDIR /
VOLUME /data
ENV HOST=0.0.0.0 FIREGATE_ADMIN_LISTEN=0.0.0.0:2465 FIREGATE_ADMIN_ALLOW_REMOTE=true
EXPOSE 8787 2465
ENTRYPOINT ["firegate"]
CMD ["serve"]
