# From the top of the checkout:
#   docker build -f deploy/docker/Dockerfile --build-arg VERSION=v1.0.0 -t latchkey .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -tags grpcnotrace \
      -ldflags "-s -w -X $(go list -m)/internal/base/version.release=$VERSION" \
      -o /latchkey ./cmd/latchkey \
 && mkdir -p /empty /skeleton/tmp && chmod 1777 /skeleton/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /latchkey /usr/local/bin/latchkey
# `latchkey import` spools its input in /tmp.
COPY --from=build /skeleton/ /
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /empty /var/lib/latchkey
COPY deploy/docker/latchkey.yaml /etc/latchkey/latchkey.yaml
USER 65532:65532
VOLUME /var/lib/latchkey
# Nothing listens on 2379 until etcd.listen is set.
EXPOSE 7001 7101 7201 7201/udp 2379
ENTRYPOINT ["/usr/local/bin/latchkey"]
CMD ["serve", "--config", "/etc/latchkey/latchkey.yaml"]
