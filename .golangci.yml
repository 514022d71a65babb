version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules: # imports run one way: cmd → server → slots → llama
        server:
          files: ["${config-path}/server/**"]
          deny:
            - { pkg: simmer/cmd, desc: imports run one way }
        slots:
          files: ["${config-path}/slots/**", "!$test"]
          deny:
            - { pkg: simmer/cmd, desc: imports run one way }
            - { pkg: simmer/server, desc: "slots knows tokens, never requests or chat" }
            - { pkg: github.com/gorilla, desc: slots serves no HTTP }
            - { pkg: github.com/tidwall, desc: slots reads no requests }
        scheduler: # the stores have JSON in their formats, and S3 takes an HTTP client
          files: ["${config-path}/slots/**", "!$test", "!**/disk/*.go", "!**/remote/*.go"]
          deny:
            - { pkg: net/http, desc: slots serves no HTTP }
            - { pkg: encoding/json, desc: slots reads no requests }
        llama:
          files: ["${config-path}/llama/**"]
          deny:
            - { pkg: simmer/cmd, desc: imports run one way }
            - { pkg: simmer/server, desc: imports run one way }
            - { pkg: simmer/slots, desc: imports run one way }
        cgo: # the linter reads cgo's output, in which an import of C has become one of unsafe
          files: ["$all", "!${config-path}/llama/**"]
          deny:
            - { pkg: unsafe$, desc: only llama imports C or unsafe }
        plan: # no engine, goroutine or I/O; forbidigo keeps the clock out
          files: ["${config-path}/slots/internal/plan/**", "!$test"]
          list-mode: strict
          allow: [cmp$, container/, errors$, iter$, maps$, math$, math/bits$, slices$, sort$, strconv$, strings$, time$, simmer/slots/internal/prefix$]
        no-http:
          files:
            - "${config-path}/server/internal/{adapter,archive,chat,embed,fault,generate,grammar,held,input,jsonvalue,loaded,markdown,output,saved,syntax,tenant,usage}/**"
          deny:
            - { pkg: net/http, desc: only the protocols and wire know HTTP }
            - { pkg: simmer/server/internal/wire, desc: return an error of package fault }
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer)$
          msg: the planner is given the time
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^slots/internal/plan/
      - linters: [forbidigo]
        path: _test\.go$
    presets:
      - std-error-handling # unchecked Close, Flush, Print and Remove

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
