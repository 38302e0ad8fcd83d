version: "2"

run:
  build-tags: [e2e, compat, vm, bench, crashpoints]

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
            - {pkg: nodectl/e2e, desc: the rig is for tests}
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
          files: ["**/tasks/**", "!$test"]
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
