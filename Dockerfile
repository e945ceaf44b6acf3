FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package tollgate \
    && strip target/release/tollgate \
    && mkdir /state

# glibc and the certificate authorities, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/tollgate /usr/bin/tollgate
COPY --from=build --chown=65532:65532 /state /var/lib/tollgate
USER 65532:65532
# `serve` finds a tollgate.toml that is mounted here.
WORKDIR /etc/tollgate
# The admin listener has no TLS, so it stays on loopback unless TOLLGATE_ADMIN moves it.
ENV TOLLGATE_LISTEN=0.0.0.0:8080 TOLLGATE_STATE_DIR=/var/lib/tollgate
VOLUME /var/lib/tollgate
EXPOSE 8080
ENTRYPOINT ["/usr/bin/tollgate"]
CMD ["serve"]
