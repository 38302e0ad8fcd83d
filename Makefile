VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS = -s -w -X main.version=$(VERSION)

# Every target compiles with the same settings, so the large dependencies are compiled once.
export CGO_ENABLED = 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

# More flags for go test, such as TESTFLAGS='-v -run Rollback'.
TESTFLAGS ?=

LINT_VERSION = v2.15.0
GOLANGCI_LINT ?= .cache/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: build test test-race lint e2e e2e-systemd e2e-vm e2e-all e2e-prepare compat torture model simulation bench clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/nodectl ./cmd/nodectl

test:
	go test $(TESTFLAGS) ./...

# The race detector needs cgo.
RACE_PACKAGES ?= ./...
test-race:
	CGO_ENABLED=1 go test -race $(TESTFLAGS) $(RACE_PACKAGES)

# Some files are built only without the tags, and .golangci.yml has them on.
lint: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run --allow-serial-runners

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

# The targets from here to bench need root on Debian, and install what they lack.
e2e:
	go test -tags e2e -count=1 -parallel=4 -timeout=35m $(TESTFLAGS) ./e2e/...

# A short share of the node tests, on the oldest and the newest systemd.
SYSTEMD_SHARE = ^Test(ServiceLife|MountsMatchFstab|TheQuickStart)$$
e2e-systemd:
	set -e; for version in 247 257; do \
		NODECTL_E2E_SYSTEMD=$$version go test -tags e2e -count=1 -parallel=4 -run '$(SYSTEMD_SHARE)' $(TESTFLAGS) ./e2e; \
	done

# Every node test on each systemd, and then those named TestMatrix: SELinux, arm64, the .rpm and mounts on a vm.
e2e-all:
	set -e; for version in 247 252 257; do \
		NODECTL_E2E_SYSTEMD=$$version go test -tags e2e -count=1 -parallel=4 -timeout=40m $(TESTFLAGS) ./e2e; \
	done
	go test -tags e2e,matrix -count=1 -parallel=2 -timeout=60m -run '^TestMatrix' $(TESTFLAGS) ./e2e

# VM_CUTS=all adds a change that fails after its reboot, and a power cut at every stage. That takes about an hour.
e2e-vm:
	go test -tags vm -count=1 -timeout=90m $(TESTFLAGS) ./e2e/vm

e2e-prepare:
	go run ./e2e/rig/prepare

compat:
	go test -tags compat -count=1 -timeout=15m $(TESTFLAGS) ./e2e/compat

# The environment can change each count, as in: TORTURE_CUTS=100 make torture TESTFLAGS='-run PowerCuts'
torture: export TORTURE_KILLS ?= 1000
torture: export TORTURE_CUTS ?= 1000
torture: export TORTURE_PACKAGE_BLOWS ?= 100
torture: export TORTURE_FILL_LEVELS ?= 200
torture: export TORTURE_SWAP_ROUNDS ?= 2000
torture: export TORTURE_STRIDE ?= 1
torture:
	go test -tags e2e,vm -count=1 -parallel=3 -timeout=3h -v $(TESTFLAGS) ./e2e/torture

# MODEL_SEED is the first seed. A failure prints its seed, and a transcript for bash.
model: export MODEL_HISTORIES ?= 20000
model: export MODEL_SPLIT_HISTORIES ?= 2000
model: export MODEL_MOUNT_HISTORIES ?= 50
model:
	go test -tags e2e -count=1 -parallel=3 -timeout=3h -v -run TestTheTreeFollowsTheModel $(TESTFLAGS) ./e2e/torture

simulation: export SIMULATION_SEEDS ?= 10000
simulation:
	go test -count=1 -parallel=3 -timeout=2h -v -run TestTheSimulat $(TESTFLAGS) ./internal/control/fleet

bench:
	go test -tags bench -count=1 -timeout=2h -v $(TESTFLAGS) ./bench

clean:
	rm -rf bin dist .cache

-include packaging/packaging.mk
