# Builds the Dockerfile. It leaves the image in $work/image.tar, and its binary on the PATH of the other parts.
read -r -d '' goroot modules cache < <(HOME=$HOME_OF_USER go env GOROOT GOMODCACHE GOCACHE) || true

step "a base image from the local Go"
tools=(/bin/sh /bin/mkdir /bin/chmod)
{
	printf '%s\n' "${tools[@]}" /etc/ssl/certs/ca-certificates.crt "$goroot"/{VERSION,go.env,bin,lib,pkg,src}
	ldd "${tools[@]}" | grep -o '/lib[^ ]*' | sort -u
} | tar -ch --exclude=testdata --exclude='*_test.go' -T - 2>/dev/null |
	podman import -q -c "ENV PATH=$goroot/bin:/bin" -c 'ENV GOPROXY=off' -c 'ENV GOMODCACHE=/modules' -c 'ENV GOCACHE=/cache' -c 'ENV GOTMPDIR=/' - \
		"docker.io/library/$(awk '$1 == "FROM" { print $2; exit }' deploy/docker/Dockerfile)" >/dev/null

step "the Dockerfile"
podman build --pull=never --isolation chroot --format docker -v "$modules:/modules:ro" -v "$cache:/cache" --build-arg VERSION=v1.0.0 \
	--ignorefile deploy/docker/Dockerfile.dockerignore -f deploy/docker/Dockerfile -t docker.io/library/latchkey:v1.0.0 . >"$home/logs/build" 2>&1
podman save -q -o "$work/image.tar" docker.io/library/latchkey:v1.0.0
cp "$(podman image mount latchkey:v1.0.0)/usr/local/bin/latchkey" "$work/bin/"
prints v1.0.0 podman run --rm --network host latchkey:v1.0.0 --version
