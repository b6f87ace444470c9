version: "2"

run:
  build-tags: [faults, interop]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    depguard:
      rules:
        viper:
          files: ["!**/config/**"]
          deny:
            - {pkg: github.com/spf13/viper, desc: only config reads files and the environment}
        fx:
          files: ["!**/framework/**", "!**/examples/**"]
          deny:
            - {pkg: go.uber.org/fx, desc: only framework and the examples use fx}
        broker:
          files: ["**/internal/broker/**"]
          list-mode: lax
          allow: [github.com/springhare/springhare/internal/broker]
          deny:
            - {pkg: github.com/springhare/springhare, desc: the launcher stands below the library}
    misspell:
      locale: UK
      mode: restricted # comments only: Go, AMQP and Spring spell their names the American way
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [unparam]}
      - {linters: [revive], text: "^unused-parameter"}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/springhare/springhare]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
