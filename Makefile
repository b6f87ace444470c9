LINT_VERSION := 2.12.2
LINT_HOME := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/springhare/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_HOME)/bin/golangci-lint

# The race detector needs cgo, and so a C compiler.
RACE := $(shell test "$$(go env CGO_ENABLED)" = 1 && command -v $$(go env CC) >/dev/null && echo -race)
WITH_BROKER := go run ./internal/broker/withbroker
GO_TEST := go test $(RACE) -count=1
LAB_TEST := $(WITH_BROKER) go test -C internal/lab $(RACE) -count=1
PKG ?= ./...
# PKG narrows a target to packages of one module: the root, unless MODULES names another.
MODULES ?= $(if $(filter ./...,$(PKG)),. examples internal/lab,.)

.PHONY: help test demo faults soak interop bench bench-outbox bench-partitions lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

test: ## Run the tests on a real RabbitMQ and real databases (PKG=./listener/... narrows them)
	$(WITH_BROKER) sh -c 'for module in $(MODULES); do (cd $$module && $(GO_TEST) $(PKG)) || failed=1; done; exit $${failed:-0}'

demo: ## Show round robin, fair dispatch, throttling, the outbox and partitions
	@$(WITH_BROKER) go run -C examples ./demo

faults: ## Run the long fault suite and 500 generated cases
	$(LAB_TEST) -tags faults -p 1 -timeout 60m ./...
	$(WITH_BROKER) $(GO_TEST) -tags faults ./internal/broker ./cmd/springhare

soak: ## Run under random faults for 15 minutes
	SPRINGHARE_SOAK=15m $(LAB_TEST) -tags faults -timeout 60m -v -run Soak ./faults

interop: ## Exchange messages with a Spring service (needs Java 17 and Maven)
	$(LAB_TEST) -tags interop ./interop

bench: ## Run the benchmark (BENCH passes arguments)
	$(WITH_BROKER) go run -C internal/lab ./bench $(BENCH)

bench-outbox: ## Run the outbox's benchmark (BENCH passes arguments)
	$(WITH_BROKER) go run -C internal/lab ./bench/outbox $(BENCH)

bench-partitions: ## Run the benchmark of partitions (BENCH passes arguments)
	$(WITH_BROKER) go run -C internal/lab ./bench/partitions $(BENCH)

lint: $(LINT) ## Run go vet and golangci-lint
	for module in $(MODULES); do (cd $$module && go vet -tags faults,interop $(PKG) && "$(LINT)" run $(PKG)) || exit 1; done

$(LINT):
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(LINT_HOME)" --override-channels -c conda-forge golangci-lint=$(LINT_VERSION); \
	else \
		GOBIN="$(LINT_HOME)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); \
	fi
