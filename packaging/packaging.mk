# Installing and releasing. The Makefile includes this, and gives it VERSION and LDFLAGS.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system

# make dist ARCHES=amd64 FORMATS=deb builds one package.
DIST ?= dist
ARCHES ?= amd64 arm64
FORMATS ?= deb rpm

NFPM_VERSION = v2.48.0
NFPM ?= .cache/nfpm-$(NFPM_VERSION)/nfpm

# dpkg and rpm want a digit first and no hyphen, and sort ~ before a release and + after it.
PACKAGE_VERSION = $(shell echo '$(VERSION)' | sed -E \
	's/^v([0-9])/\1/; s/-dirty$$/.dirty/; s/-([0-9]+)-g/+\1.g/; s/-/~/g; /^[0-9]+\.[0-9]/!s/^/0.0.0+/')
# The time of the last commit stands in for the clock, so that a release can be built again.
export SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)

STAGE = $(DIST)/.stage
HOST_ARCH = $(shell go env GOHOSTARCH)

.PHONY: install dist dist-tools FORCE

# After make, this needs no Go, so that it works under sudo.
install: bin/nodectl
	install -D -m 0755 bin/nodectl '$(DESTDIR)$(BINDIR)/nodectl'
	packaging/extras.sh bin/nodectl '$(BINDIR)' '$(DESTDIR)$(DATADIR)' '$(DESTDIR)$(UNITDIR)'

bin/nodectl: go.mod $(shell find . -name '*.go' -not -name '*_test.go' -not -path './.*') $(wildcard packaging/systemd/*)
	$(MAKE) build

dist: $(addprefix $(STAGE)/,$(sort $(ARCHES) $(HOST_ARCH))) $(NFPM)
	rm -f $(DIST)/nodectl[-_]* $(DIST)/SHA256SUMS
	packaging/extras.sh $(STAGE)/$(HOST_ARCH) /usr/bin $(STAGE)/share $(STAGE)/units
	gzip -9nf $(STAGE)/share/man/man1/nodectl.1
	set -e; for arch in $(ARCHES); do \
		cp $(STAGE)/$$arch $(DIST)/nodectl-linux-$$arch; \
		for format in $(FORMATS); do \
			STAGE=$(STAGE) ARCH=$$arch VERSION='$(PACKAGE_VERSION)' \
				$(NFPM) package --config packaging/nfpm.yaml --packager $$format --target $(DIST); \
		done; \
	done
	rm -rf $(STAGE)
	cd $(DIST) && sha256sum nodectl[-_]* >SHA256SUMS

$(STAGE)/%: FORCE
	GOOS=linux GOARCH=$* go build -trimpath -ldflags '$(LDFLAGS)' -o $@ ./cmd/nodectl

dist-tools: $(NFPM)

.cache/nfpm-$(NFPM_VERSION)/nfpm:
	GOBIN=$(abspath $(@D)) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

# Run this until a journal format is released, and never again for that format.
.PHONY: fixture
fixture: build
	migrations/testdata/make-fixture.sh bin/nodectl migrations/testdata
