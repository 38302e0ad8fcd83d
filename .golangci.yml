version: "2"

run:
  build-tags: [e2e, compat, vm, bench, crashpoints, matrix]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
    - zerologlint
  settings:
    errcheck:
      exclude-functions:
        # Printing to a terminal or a pipe that has gone away must stop nothing.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        binary-size:
          files: ["!$test", "!**/e2e/**", "!**/bench/**"]
          deny:
            - {pkg: k8s.io/api/, desc: the typed API doubles the binary; use the dynamic client}
            - {pkg: k8s.io/client-go/kubernetes, desc: the typed clientset doubles the binary; use the dynamic client}
            - {pkg: text/template, desc: it turns off the linker's dead-code elimination}
            - {pkg: html/template, desc: it turns off the linker's dead-code elimination}
        # The layers, from the top: cmd; control; config and output; the core; node and remote; storage.
        # A package imports only from its own layer and from those below it.
        control-layer:
          files: ["**/internal/control/**", "!$test"]
          deny:
            - {pkg: nodectl/tasks/, desc: control knows no kind by name}
        config-and-output-layer:
          files: ["**/internal/config/**", "**/internal/output/**", "**/tasks/builtin/**", "!$test"]
          deny:
            - {pkg: nodectl/internal/control, desc: control is above config and output}
        core-layer:
          # tasks/builtin is the public face of config, and so belongs to that layer.
          files: ["**/executor/*.go", "**/planner/*.go", "**/state/*.go", "**/migrations/*.go", "**/tasks/**", "!**/tasks/builtin/**", "!$test"]
          deny:
            - {pkg: nodectl/internal/control, desc: control is above the core}
            - {pkg: nodectl/internal/config, desc: config is above the core}
            - {pkg: nodectl/internal/output, desc: output is above the core}
            - {pkg: nodectl/tasks/builtin, desc: builtin is above the core}
        node-and-remote-layer:
          files: ["**/internal/node/**", "**/internal/remote/**", "!$test"]
          list-mode: lax
          allow: [nodectl/internal/node, nodectl/internal/remote, nodectl/internal/storage]
          deny:
            - {pkg: nodectl/, desc: only storage is below node and remote}
        storage-layer:
          files: ["**/internal/storage/**", "!$test"]
          list-mode: lax
          allow: [nodectl/internal/storage]
          deny:
            - {pkg: nodectl/, desc: storage is the lowest layer}
        test-helpers:
          files: ["!$test", "!**/e2e/**", "!**/bench/**", "!**/internal/testing/**", "!**/tasks/tasktest/**"]
          deny:
            - {pkg: nodectl/internal/testing, desc: only tests may use it}
            - {pkg: nodectl/tasks/tasktest, desc: only tests may use it}
            - {pkg: nodectl/e2e, desc: only tests may use it}
            - {pkg: testing, desc: only tests may use it}
            - {pkg: github.com/stretchr/testify, desc: only tests may use it}
        # The order within the core.
        migrations:
          files: ["**/migrations/*.go", "!$test"]
          list-mode: lax
          allow: [nodectl/internal/storage/durable]
          deny:
            - {pkg: nodectl/, desc: a format step must not change when the rest of the program does}
        state:
          files: ["**/state/*.go", "!$test"]
          deny:
            - {pkg: nodectl/tasks, desc: a kind's payload is opaque to the journal}
            - {pkg: nodectl/planner, desc: the journal is below the planner}
            - {pkg: nodectl/executor, desc: the journal is below the executor}
        tasks:
          files: ["**/tasks/**", "!**/tasks/builtin/**", "!$test"]
          deny:
            - {pkg: nodectl/state, desc: a kind never touches the journal}
            - {pkg: nodectl/planner, desc: a kind knows only the contract}
            - {pkg: nodectl/executor, desc: a kind knows only the contract}
        planner:
          files: ["**/planner/*.go", "!$test"]
          deny:
            - {pkg: nodectl/tasks/, desc: the planner knows no kind by name}
            - {pkg: nodectl/executor, desc: the planner is below the executor}
            - {pkg: os, desc: the planner does no I/O}
            - {pkg: net, desc: the planner does no I/O}
            - {pkg: math/rand, desc: the planner is deterministic}
            - {pkg: crypto/rand, desc: the planner is deterministic}
        executor:
          files: ["**/executor/*.go", "!$test"]
          deny:
            - {pkg: nodectl/tasks/, desc: the executor knows no kind by name}
  exclusions:
    rules:
      # These names are deprecated only for other modules.
      - {linters: [staticcheck], text: '^SA1019: .* is deprecated: It is internal to nodectl\.'}
      # The interfaces in layout.go say what these methods do.
      - {linters: [revive], path: internal/config/spec/, text: 'exported method \w+\.(Check|Warn|FromText|ToText) '}
      # A deferred Close is for what was only read. Code that writes checks the Close that ends it.
      - {linters: [errcheck], source: '^\s*defer [\w.]+\.Close\(\)( //.*)?$'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [nodectl]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
