# For both platforms at once:
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION="$(git describe --tags --always)" .
ARG BUILDER=docker.io/library/golang:1.26

# Go cross-compiles, so no stage runs under emulation.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/slowlog-shipper ./cmd/slowlog-shipper \
    && mkdir /out/state

FROM scratch
ARG VERSION=devel
ARG REVISION=unknown
LABEL org.opencontainers.image.title="slowlog-shipper" \
      org.opencontainers.image.description="Ships the slow log of every Redis in a fleet to Fluentd or Elasticsearch" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/slowlog-shipper /usr/local/bin/slowlog-shipper
COPY --from=build --chown=65532:65532 /out/state /var/lib/slowlog-shipper
ENV PATH=/usr/local/bin \
    SLOWLOG_STATE_DIR=/var/lib/slowlog-shipper \
    SLOWLOG_LISTEN=:9489
# Numeric, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 9489
ENTRYPOINT ["slowlog-shipper"]
