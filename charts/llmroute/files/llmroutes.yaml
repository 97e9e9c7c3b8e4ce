apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmroutes.llmroute.dev
spec:
  group: llmroute.dev
  names:
    kind: LlmRoute
    plural: llmroutes
    shortNames:
    - llmr
    singular: llmroute
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An LlmRoute is a chain of LLM providers. llmroute probes them, reports breaker state and a degradation level, and sends requests to the first one that works.
        properties:
          spec:
            description: The providers to use, in order, and the rules for giving up on one and coming back to it.
            properties:
              alerts:
                description: Who hears when the route degrades.
                items:
                  description: Someone who hears when the route degrades, and when it has recovered.
                  properties:
                    minLevel:
                      default: 1
                      description: It hears of this degradation level and those above it.
                      format: int32
                      maximum: 4.0
                      minimum: 1.0
                      type: integer
                    name:
                      description: Its name in Events.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      type: string
                    pagerDuty:
                      description: A PagerDuty service, through its Events API v2.
                      properties:
                        baseUrl:
                          default: https://events.pagerduty.com
                          description: The Events API's root.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be a URL that starts with http:// or https://, with no spaces
                            rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                        routingKeySecretRef:
                          description: The Secret that holds the integration's routing key.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - routingKeySecretRef
                      type: object
                    reasons:
                      description: Event reasons that it also hears of, at any level.
                      items:
                        enum:
                        - RouteNormal
                        - FallbackActive
                        - AllProvidersDown
                        - ManualMode
                        - RouteStopped
                        - BreakerOpened
                        - BreakerHalfOpen
                        - BreakerClosed
                        - BreakerOpenTooLong
                        - ProviderMisconfigured
                        - ProviderRateLimited
                        - QuotaExhausted
                        - BudgetExhausted
                        - ProviderRecovered
                        - FallbackUnavailable
                        - ErrorRateHigh
                        - LatencyHigh
                        - CheckFailed
                        - CheckPassed
                        - DrillStarted
                        - DrillEnded
                        - DependencyDown
                        - DependencyRecovered
                        - QueueBacklog
                        - QueueUnavailable
                        - JobFailed
                        - LoopDetected
                        - ErrorBudgetBurning
                        - SlaBreached
                        - AlertUndelivered
                        - InvalidSpec
                        - SecretConflict
                        - ClientKeyMissing
                        type: string
                      maxItems: 40
                      type: array
                    slack:
                      description: A Slack incoming webhook.
                      properties:
                        urlSecretRef:
                          description: The Secret that holds the URL to post to.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - urlSecretRef
                      type: object
                    telegram:
                      description: A Telegram chat.
                      properties:
                        baseUrl:
                          default: https://api.telegram.org
                          description: The Bot API's root.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be a URL that starts with http:// or https://, with no spaces
                            rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                        botTokenSecretRef:
                          description: The Secret that holds the bot's token.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        chatId:
                          description: The chat's number in quotes, or a channel's @name.
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - botTokenSecretRef
                      - chatId
                      type: object
                    twilio:
                      description: Text messages through Twilio.
                      properties:
                        accountSid:
                          description: The account's SID.
                          maxLength: 64
                          pattern: ^[A-Za-z0-9]+$
                          type: string
                        authTokenSecretRef:
                          description: The Secret that holds the account's auth token.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        baseUrl:
                          default: https://api.twilio.com
                          description: The API's root.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be a URL that starts with http:// or https://, with no spaces
                            rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                        from:
                          description: The sender's number, in quotes, or its alphanumeric name.
                          maxLength: 40
                          minLength: 1
                          type: string
                        to:
                          description: 'The numbers to text, in quotes and in E.164 form: "+15550100".'
                          items:
                            maxLength: 16
                            pattern: ^\+[0-9]{6,15}$
                            type: string
                          maxItems: 16
                          minItems: 1
                          type: array
                      required:
                      - accountSid
                      - authTokenSecretRef
                      - from
                      - to
                      type: object
                    webhook:
                      description: Any URL, which gets the alerts as JSON.
                      properties:
                        urlSecretRef:
                          description: The Secret that holds the URL to post to.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - urlSecretRef
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of slack, telegram, pagerDuty, twilio and webhook
                    rule: '[has(self.slack), has(self.telegram), has(self.pagerDuty), has(self.twilio), has(self.webhook)].exists_one(set, set)'
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: receiver names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              breaker:
                default:
                  consecutiveFailures: 5
                  window: 30s
                  minimumRequests: 20
                  failureRatePercent: 50
                  openDuration: 1m
                  halfOpenRequests: 3
                  openTooLong: 15m
                description: When a failing provider is taken out, and how it is let back in.
                properties:
                  consecutiveFailures:
                    default: 5
                    description: Opens after this many failures in a row.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  failureRatePercent:
                    default: 50
                    description: Opens when this share of the calls in the window failed.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  halfOpenRequests:
                    default: 3
                    description: Closes after this many passed trials.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  minimumRequests:
                    default: 20
                    description: The failure rate counts only once the window holds this many calls.
                    format: int32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                  openDuration:
                    default: 1m
                    description: The pause before a trial. It doubles, up to 8 times, for a provider that keeps relapsing, and is at most 5s while no provider is usable, or 1s if requests are refused.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  openTooLong:
                    default: 15m
                    description: Raises BreakerOpenTooLong after this long.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  slowCall:
                    description: An answer that starts later than this counts as a failure.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  window:
                    default: 30s
                    description: The time over which the failure rate is measured.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
              checks:
                description: Prompts that every provider must answer well, run before an outage depends on it.
                properties:
                  cases:
                    description: The prompts, each sent to every provider as an OpenAI chat request.
                    items:
                      properties:
                        expect:
                          description: What a good answer looks like. Everything that is set must hold.
                          properties:
                            contains:
                              description: Text that the answer holds, in either case.
                              maxLength: 1024
                              minLength: 1
                              type: string
                            json:
                              description: The whole answer is a JSON object or array.
                              type: boolean
                            matches:
                              description: A regular expression that matches somewhere in the answer.
                              maxLength: 1024
                              minLength: 1
                              type: string
                            toolCall:
                              description: The name of a tool that the answer calls, with valid JSON arguments.
                              maxLength: 128
                              minLength: 1
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set at least one of contains, matches, json and toolCall
                            rule: has(self.contains) || has(self.matches) || (has(self.json) && self.json) || has(self.toolCall)
                        maxTokens:
                          default: 1024
                          description: The most that the answer may take, reasoning included.
                          format: int32
                          maximum: 1000000.0
                          minimum: 16.0
                          type: integer
                        name:
                          description: Its name in status and Events.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                          type: string
                        prompt:
                          description: The user's message.
                          maxLength: 65536
                          minLength: 1
                          type: string
                        system:
                          description: The system prompt.
                          maxLength: 65536
                          minLength: 1
                          type: string
                        tools:
                          description: Tools to offer, each {name, description, parameters} or in OpenAI's chat form.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 32
                          type: array
                      required:
                      - expect
                      - name
                      - prompt
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: case names must be unique
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  interval:
                    default: 24h
                    description: The time between runs. They also run when the cases, a model or its adapt change.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  onFailure:
                    default: Warn
                    description: Warn only reports a provider that fails. Exclude also takes it out of the chain, provided that another one passes.
                    enum:
                    - Warn
                    - Exclude
                    type: string
                required:
                - cases
                type: object
              clientKeySecretRef:
                description: The keys that clients present to the gateway, one a line. Without it, llmroute generates one into the Secret <route>-llmroute.
                properties:
                  key:
                    description: The key in its data.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - key
                - name
                type: object
              dependencies:
                description: Other services that the application needs, checked at the probe interval.
                items:
                  description: A service that the application cannot do without, such as its database.
                  properties:
                    critical:
                      default: false
                      description: Whether the route stops (level 4) while this is down.
                      type: boolean
                    headers:
                      description: Headers to send with the GET.
                      items:
                        description: An HTTP header with a plain or a secret value.
                        properties:
                          name:
                            description: The header's name.
                            maxLength: 128
                            minLength: 1
                            pattern: ^[-_.a-zA-Z0-9]+$
                            type: string
                          secretRef:
                            description: A Secret that holds its value.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[-._a-zA-Z0-9]+$
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          value:
                            description: 'Its value. Anyone who can read the route sees it: put credentials in secretRef.'
                            maxLength: 4096
                            pattern: ^[^\x00-\x1f\x7f]*$
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of value and secretRef
                          rule: has(self.value) != has(self.secretRef)
                      maxItems: 16
                      type: array
                    name:
                      description: Its name in status and Events.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      type: string
                    tcp:
                      description: It is up while this host:port accepts connections.
                      maxLength: 260
                      type: string
                      x-kubernetes-validations:
                      - message: must be host:port, such as postgres.db:5432
                        rule: self.matches(r'^[^/\s]+:[0-9]{1,5}$')
                    url:
                      description: It is up while a GET of this URL gives a status below 400. Redirects are not followed.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be a URL that starts with http:// or https://, with no spaces
                        rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of url and tcp
                    rule: has(self.url) != has(self.tcp)
                  - message: headers go with url, not with tcp
                    rule: has(self.url) || !has(self.headers)
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: dependency names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              loopGuard:
                description: Refuses a request whose very body has been answered too often, as when an agent loops.
                properties:
                  maxRepeats:
                    default: 20
                    description: How many answers one body gets within the window.
                    format: int32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  window:
                    default: 1m
                    description: The time over which answers are counted.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
              mode:
                default: Auto
                description: Auto follows the providers. Manual forces level 3 and Stop forces level 4. The llmroute.dev/mode annotation overrides this field.
                enum:
                - Auto
                - Manual
                - Stop
                type: string
              probe:
                default:
                  mode: Completion
                  interval: 1m
                  timeout: 10s
                description: How providers are tested when no real request proves that they work.
                properties:
                  interval:
                    default: 1m
                    description: The time between probes. None is sent while real requests succeed.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  mode:
                    default: Completion
                    description: Completion asks for up to 16 real tokens. Models lists the models, which is free but shows only that the server answers. None leaves it to real requests.
                    enum:
                    - Completion
                    - Models
                    - None
                    type: string
                  timeout:
                    default: 10s
                    description: A probe that takes longer has failed.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
              providers:
                description: Providers in order of preference. The first is the primary; the rest are fallbacks.
                items:
                  description: One model at one endpoint.
                  properties:
                    adapt:
                      description: How requests are cut down to suit this provider. Replies list the changes in x-llmroute-adapted.
                      properties:
                        dropParams:
                          description: Top-level fields to leave out.
                          items:
                            maxLength: 64
                            minLength: 1
                            type: string
                          maxItems: 32
                          type: array
                        keepTools:
                          description: Offers only the tools with these names. An empty list offers none.
                          items:
                            maxLength: 128
                            minLength: 1
                            type: string
                          maxItems: 128
                          type: array
                        maxContextTokens:
                          description: Drops the oldest turns until the request is about this size. The system prompt and the last turn always stay, and a tool call is never parted from its result.
                          format: int32
                          minimum: 1.0
                          type: integer
                        maxOutputTokens:
                          description: Caps the length of the answer.
                          format: int32
                          minimum: 1.0
                          type: integer
                        setParams:
                          description: Top-level fields to set, named as this provider names them.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        systemPrompt:
                          description: Replaces the request's system prompt.
                          maxLength: 65536
                          minLength: 1
                          type: string
                      type: object
                    apiKeySecretRef:
                      description: The Secret that holds the API key. It must have the label llmroute.dev/secret=true.
                      properties:
                        key:
                          description: The key in its data.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    baseUrl:
                      description: The API's root, including /v1. The vendor's own by default.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be a URL that starts with http:// or https://, with no spaces
                        rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                    breaker:
                      description: Overrides the route's breaker, field by field.
                      properties:
                        consecutiveFailures:
                          description: Opens after this many failures in a row.
                          format: int32
                          maximum: 1000.0
                          minimum: 1.0
                          type: integer
                        failureRatePercent:
                          description: Opens when this share of the calls in the window failed.
                          format: int32
                          maximum: 100.0
                          minimum: 1.0
                          type: integer
                        halfOpenRequests:
                          description: Closes after this many passed trials.
                          format: int32
                          maximum: 100.0
                          minimum: 1.0
                          type: integer
                        minimumRequests:
                          description: The failure rate counts only once the window holds this many calls.
                          format: int32
                          maximum: 1000000.0
                          minimum: 1.0
                          type: integer
                        openDuration:
                          description: The pause before a trial. It doubles, up to 8 times, for a provider that keeps relapsing, and is at most 5s while no provider is usable, or 1s if requests are refused.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        openTooLong:
                          description: Raises BreakerOpenTooLong after this long.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        slowCall:
                          description: An answer that starts later than this counts as a failure.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        window:
                          description: The time over which the failure rate is measured.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                      type: object
                    ca:
                      description: PEM certificates to trust besides the system's.
                      properties:
                        configMapRef:
                          description: A ConfigMap that holds them, with the label llmroute.dev/secret=true.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretRef:
                          description: A Secret that holds them, with the label llmroute.dev/secret=true.
                          properties:
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secretRef and configMapRef
                        rule: has(self.secretRef) != has(self.configMapRef)
                    disabled:
                      default: false
                      description: Leaves the provider out of the chain, and stops probing it.
                      type: boolean
                    embeddingModel:
                      description: The model for embeddings. They fail over only between providers with the same one.
                      maxLength: 256
                      minLength: 1
                      type: string
                    forModels:
                      description: Serve only requests that name one of these models. Empty serves any.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 32
                      type: array
                    gigachat:
                      description: How a GigaChat provider gets its tokens.
                      properties:
                        authUrl:
                          default: https://ngw.devices.sberbank.ru:9443/api/v2/oauth
                          description: The OAuth endpoint.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be a URL that starts with http:// or https://, with no spaces
                            rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                        scope:
                          default: GIGACHAT_API_PERS
                          description: 'The kind of account: personal, prepaid (B2B) or postpaid (CORP).'
                          enum:
                          - GIGACHAT_API_PERS
                          - GIGACHAT_API_B2B
                          - GIGACHAT_API_CORP
                          type: string
                      type: object
                    headers:
                      description: Extra headers for every call.
                      items:
                        description: An HTTP header with a plain or a secret value.
                        properties:
                          name:
                            description: The header's name.
                            maxLength: 128
                            minLength: 1
                            pattern: ^[-_.a-zA-Z0-9]+$
                            type: string
                          secretRef:
                            description: A Secret that holds its value.
                            properties:
                              key:
                                description: The key in its data.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[-._a-zA-Z0-9]+$
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          value:
                            description: 'Its value. Anyone who can read the route sees it: put credentials in secretRef.'
                            maxLength: 4096
                            pattern: ^[^\x00-\x1f\x7f]*$
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of value and secretRef
                          rule: has(self.value) != has(self.secretRef)
                      maxItems: 16
                      type: array
                    http2:
                      description: Speaks HTTP/2, so that all calls share one connection. Keep limits.maxConcurrent within the server's limit on streams.
                      type: boolean
                    limits:
                      default:
                        maxWaiting: 1000
                        maxWait: 1s
                      description: The provider's own slots, waiting line and budgets. A request that finds them spent moves on.
                      properties:
                        costPerDay:
                          description: Spend a UTC day, in the currency of price.
                          format: double
                          maximum: 1000000000.0
                          minimum: 0.0
                          type: number
                        maxConcurrent:
                          description: Calls in flight at once. 1000 by default; on GigaChat, 1 for personal scope and else 10.
                          format: int32
                          maximum: 1000000.0
                          minimum: 1.0
                          type: integer
                        maxWait:
                          default: 1s
                          description: How long one waits before it moves on. On the last usable provider it waits to its deadline.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                        maxWaiting:
                          default: 1000
                          description: Requests that may wait for a slot.
                          format: int32
                          maximum: 1000000.0
                          minimum: 0.0
                          type: integer
                        tokensPerDay:
                          description: Input and output tokens a UTC day.
                          format: int64
                          minimum: 1.0
                          type: integer
                        tokensPerMinute:
                          description: Input and output tokens a minute.
                          format: int64
                          minimum: 1.0
                          type: integer
                      type: object
                    model:
                      description: The model to call, in place of the one that the client names. On Azure, the deployment.
                      maxLength: 256
                      minLength: 1
                      type: string
                    name:
                      description: Its name in status, Events and reply headers.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      type: string
                    price:
                      description: What tokens cost, for reporting spend and for limits.costPerDay.
                      properties:
                        currency:
                          default: USD
                          description: A three-letter code, shown beside costs.
                          maxLength: 3
                          pattern: ^[A-Z]{3}$
                          type: string
                        inputPerMillion:
                          description: The price of a million input tokens.
                          format: double
                          maximum: 1000000.0
                          minimum: 0.0
                          type: number
                        outputPerMillion:
                          description: The price of a million output tokens.
                          format: double
                          maximum: 1000000.0
                          minimum: 0.0
                          type: number
                      required:
                      - inputPerMillion
                      - outputPerMillion
                      type: object
                    probe:
                      description: Overrides the route's probe, field by field.
                      properties:
                        interval:
                          description: The time between probes. None is sent while real requests succeed.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        mode:
                          description: Completion asks for up to 16 real tokens. Models lists the models, which is free but shows only that the server answers. None leaves it to real requests.
                          enum:
                          - Completion
                          - Models
                          - None
                          type: string
                        timeout:
                          description: A probe that takes longer has failed.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                      type: object
                    proxyUrl:
                      description: An HTTP proxy for every call. Proxy environment variables are ignored.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be a URL that starts with http:// or https://, with no spaces
                        rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                    timeouts:
                      description: Overrides the route's timeouts, field by field.
                      properties:
                        connect:
                          description: The most that opening a connection may take, TLS included.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        firstToken:
                          description: Ends an attempt at a stream that has sent no token after this long.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        hedgeAfter:
                          description: Always races the next provider after this long. Both may bill for the request.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        raceStalls:
                          description: Races the next provider when probes confirm that this one has stalled.
                          type: boolean
                        response:
                          description: Ends an attempt at a whole answer after this long.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                        streamIdle:
                          description: Ends a stream that has started and then says nothing for this long.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                            rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be above zero
                            rule: self.matches('[1-9]')
                      type: object
                    type:
                      default: OpenAI
                      description: The API that it speaks. OpenAI also covers compatible servers such as vLLM and Ollama.
                      enum:
                      - OpenAI
                      - AzureOpenAI
                      - Anthropic
                      - GigaChat
                      type: string
                  required:
                  - model
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set apiKeySecretRef to use the vendor's API, or baseUrl for a server that needs no key
                    rule: has(self.baseUrl) || has(self.apiKeySecretRef)
                  - message: AzureOpenAI needs baseUrl, such as https://RESOURCE.openai.azure.com/openai/v1
                    rule: self.type != 'AzureOpenAI' || has(self.baseUrl)
                  - message: GigaChat needs apiKeySecretRef, holding the authorization key
                    rule: self.type != 'GigaChat' || has(self.apiKeySecretRef)
                  - message: 'gigachat applies only to type GigaChat: remove it or change the type'
                    rule: self.type == 'GigaChat' || !has(self.gigachat)
                  - message: 'Anthropic serves no embeddings: remove embeddingModel'
                    rule: self.type != 'Anthropic' || !has(self.embeddingModel)
                  - message: limits.costPerDay needs price
                    rule: '!has(self.limits) || !has(self.limits.costPerDay) || has(self.price)'
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: provider names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              queue:
                default:
                  deferAtLevel: 2
                  manualThreshold: 50
                  maxDepth: 100000
                  concurrency: 8
                  resultRetention: 7d
                description: Work that waits for a provider.
                properties:
                  callback:
                    description: Where to announce each finished job.
                    properties:
                      signingSecretRef:
                        description: The secret that signs each POST by the Standard Webhooks convention.
                        properties:
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      url:
                        description: It gets a POST, repeated until it answers 2xx.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be a URL that starts with http:// or https://, with no spaces
                          rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                    required:
                    - signingSecretRef
                    - url
                    type: object
                  concurrency:
                    default: 8
                    description: How many jobs a replica runs at once.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  deferAtLevel:
                    default: 2
                    description: 'From this level up, a request that says `Prefer: respond-async` is stored, and stored jobs wait. 1 keeps them off the fallback.'
                    format: int32
                    maximum: 2.0
                    minimum: 1.0
                    type: integer
                  externalDepth:
                    description: Where to read the length of a queue that you already run, at the probe interval.
                    properties:
                      headers:
                        description: Headers to send with the GET.
                        items:
                          description: An HTTP header with a plain or a secret value.
                          properties:
                            name:
                              description: The header's name.
                              maxLength: 128
                              minLength: 1
                              pattern: ^[-_.a-zA-Z0-9]+$
                              type: string
                            secretRef:
                              description: A Secret that holds its value.
                              properties:
                                key:
                                  description: The key in its data.
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            value:
                              description: 'Its value. Anyone who can read the route sees it: put credentials in secretRef.'
                              maxLength: 4096
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of value and secretRef
                            rule: has(self.value) != has(self.secretRef)
                        maxItems: 16
                        type: array
                      jsonPointer:
                        description: Where the number is in the reply (RFC 6901), such as /messages. Without it, the whole reply is the number.
                        maxLength: 256
                        type: string
                        x-kubernetes-validations:
                        - message: must start with a slash, such as /messages
                          rule: self == '' || self.startsWith('/')
                      url:
                        description: A URL whose GET answers with JSON.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be a URL that starts with http:// or https://, with no spaces
                          rule: self.matches(r'^https?://[^/?#\s]+[^#\s]*$')
                    required:
                    - url
                    type: object
                  manualThreshold:
                    default: 50
                    description: With more jobs than this waiting and no usable provider, the route is at level 3.
                    format: int32
                    minimum: 0.0
                    type: integer
                  maxDepth:
                    default: 100000
                    description: New jobs are refused while this many wait.
                    format: int32
                    minimum: 1.0
                    type: integer
                  resultRetention:
                    default: 7d
                    description: How long a finished job and its result are kept.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
              retry:
                default:
                  maxAttempts: 5
                  initialBackoff: 1s
                  maxBackoff: 8s
                description: How often a request tries one provider.
                properties:
                  initialBackoff:
                    default: 1s
                    description: The wait before the first retry. It doubles each time, less up to a quarter of jitter.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  maxAttempts:
                    default: 5
                    description: Attempts at the last usable provider. One with a usable fallback gets at most two.
                    format: int32
                    maximum: 20.0
                    minimum: 1.0
                    type: integer
                  maxBackoff:
                    default: 8s
                    description: The longest wait between attempts, unless the provider asks for more.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
              sla:
                description: The service level that the route is measured against.
                properties:
                  availability:
                    default: 99.9
                    description: The percentage of the time for which the route should be up, such as 99.9.
                    format: double
                    maximum: 99.9999
                    minimum: 50.0
                    type: number
                  latencyP95:
                    description: The wait for an answer to start, which 95% of requests should stay under.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  window:
                    default: 30d
                    description: How many UTC days count, today included.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
                x-kubernetes-validations:
                - message: window must be whole days, from 1d to 92d
                  rule: self.window.matches('^([1-9]|[1-8][0-9]|9[0-2])d$')
              streaming:
                default: Relay
                description: Relay passes tokens on as they arrive. Buffer holds a stream until it is complete, so that a late break fails over too.
                enum:
                - Relay
                - Buffer
                type: string
              timeouts:
                default:
                  deadline: 10m
                  connect: 5s
                  streamIdle: 2m
                  raceStalls: true
                description: How long a request waits, and when the next provider is raced against a slow one.
                properties:
                  connect:
                    default: 5s
                    description: The most that opening a connection may take, TLS included.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  deadline:
                    default: 10m
                    description: The most that a client waits for its answer to start, over all attempts.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  firstToken:
                    description: Ends an attempt at a stream that has sent no token after this long.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  hedgeAfter:
                    description: Always races the next provider after this long. Both may bill for the request.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  raceStalls:
                    default: true
                    description: Races the next provider when probes confirm that this one has stalled.
                    type: boolean
                  response:
                    description: Ends an attempt at a whole answer after this long.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                  streamIdle:
                    default: 2m
                    description: Ends a stream that has started and then says nothing for this long.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s, 1m30s or 7d
                      rule: self.matches(r'^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    - message: must be above zero
                      rule: self.matches('[1-9]')
                type: object
            required:
            - providers
            type: object
          status:
            description: What llmroute last saw. It is written at once on a change of state, and otherwise refreshed each minute while degraded and each five minutes while normal.
            properties:
              activeProvider:
                description: The provider that new requests go to.
                type: string
              asOf:
                description: When this status was taken. One that is many minutes old means that llmroute is not reporting.
                format: date-time
                type: string
              breakers:
                description: Each provider's breaker, in one line.
                type: string
              conditions:
                description: Ready, Available, Degraded and FallbackReady; Stalled while the spec is invalid.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dependencies:
                description: Each dependency that has been checked.
                items:
                  properties:
                    message:
                      description: Why it is down.
                      type: string
                    name:
                      description: The dependency's name.
                      type: string
                    since:
                      description: When that last changed.
                      format: date-time
                      type: string
                    up:
                      description: False after three failed checks in a row, until one passes.
                      type: boolean
                  type: object
                type: array
              drill:
                description: The drill that is running, or the last one.
                properties:
                  aborted:
                    description: Whether it was called off because no other provider was usable.
                    type: boolean
                  endedAt:
                    description: When it did end.
                    format: date-time
                    type: string
                  providers:
                    description: The providers that it takes out.
                    items:
                      type: string
                    type: array
                  traffic:
                    description: How requests fared meanwhile.
                    properties:
                      cost:
                        description: What the fallbacks' answers cost, where they and the primary have a price in one currency.
                        format: double
                        type: number
                      costChangePercent:
                        description: The change from the one to the other.
                        format: double
                        type: number
                      failedRequests:
                        description: Those that got no whole answer.
                        format: int64
                        minimum: 0.0
                        type: integer
                      fallbackRequests:
                        description: Those that a fallback answered.
                        format: int64
                        minimum: 0.0
                        type: integer
                      latencyChangePercent:
                        description: The change from the one to the other.
                        format: double
                        type: number
                      latencyMillis:
                        description: The mean wait for a fallback's answer to start, in milliseconds.
                        format: double
                        type: number
                      primaryCost:
                        description: What the same tokens would have cost on the primary.
                        format: double
                        type: number
                      primaryLatencyMillis:
                        description: The primary's usual wait before the stretch, in milliseconds.
                        format: double
                        type: number
                      requests:
                        description: Requests, apart from those that their sender got wrong or cancelled.
                        format: int64
                        minimum: 0.0
                        type: integer
                      since:
                        description: When the stretch began.
                        format: date-time
                        type: string
                      trafficPercent:
                        description: The same, as a percentage.
                        format: double
                        type: number
                    type: object
                  until:
                    description: When it is due to end.
                    format: date-time
                    type: string
                  worstLevel:
                    description: The route's highest level meanwhile.
                    format: int64
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                type: object
              fallback:
                description: How requests have fared since the route left level 0.
                properties:
                  cost:
                    description: What the fallbacks' answers cost, where they and the primary have a price in one currency.
                    format: double
                    type: number
                  costChangePercent:
                    description: The change from the one to the other.
                    format: double
                    type: number
                  failedRequests:
                    description: Those that got no whole answer.
                    format: int64
                    minimum: 0.0
                    type: integer
                  fallbackRequests:
                    description: Those that a fallback answered.
                    format: int64
                    minimum: 0.0
                    type: integer
                  latencyChangePercent:
                    description: The change from the one to the other.
                    format: double
                    type: number
                  latencyMillis:
                    description: The mean wait for a fallback's answer to start, in milliseconds.
                    format: double
                    type: number
                  primaryCost:
                    description: What the same tokens would have cost on the primary.
                    format: double
                    type: number
                  primaryLatencyMillis:
                    description: The primary's usual wait before the stretch, in milliseconds.
                    format: double
                    type: number
                  requests:
                    description: Requests, apart from those that their sender got wrong or cancelled.
                    format: int64
                    minimum: 0.0
                    type: integer
                  since:
                    description: When the stretch began.
                    format: date-time
                    type: string
                  trafficPercent:
                    description: The same, as a percentage.
                    format: double
                    type: number
                type: object
              history:
                description: The last 20 transitions, oldest first.
                items:
                  properties:
                    level:
                      description: The route's level afterwards.
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                    message:
                      description: What happened, with the evidence.
                      type: string
                    provider:
                      description: The provider concerned.
                      type: string
                    reason:
                      description: The reason of the Event that announced it.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                  required:
                  - level
                  - message
                  - reason
                  - time
                  type: object
                type: array
              lastChecked:
                description: When a probe or a request last told something about a provider.
                format: date-time
                type: string
              level:
                description: The degradation level, from 0 to 4.
                format: int64
                maximum: 255.0
                minimum: 0.0
                type: integer
              message:
                description: What is wrong, in one line.
                type: string
              observedGeneration:
                description: The generation that this status describes; -1 until llmroute has seen the route.
                format: int64
                type: integer
              problems:
                description: Everything that is wrong now. Each has been announced by an Event.
                items:
                  properties:
                    reason:
                      description: The reason of the Event that announced it.
                      type: string
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    subject:
                      description: The provider, dependency or setting concerned.
                      type: string
                  required:
                  - reason
                  - since
                  type: object
                type: array
              providers:
                description: Each provider, in the order of the spec.
                items:
                  properties:
                    breaker:
                      description: Closed lets requests through, Open does not, and HalfOpen lets trials through.
                      enum:
                      - Closed
                      - Open
                      - HalfOpen
                      type: string
                    checks:
                      description: The last run of the checks.
                      properties:
                        digest:
                          description: A digest of the cases and of the provider's adapt. A change starts a new run.
                          type: string
                        failed:
                          description: The cases that failed.
                          items:
                            properties:
                              message:
                                description: 'The expectation that did not hold. Answers are never stored: `llmroute check` shows them.'
                                type: string
                              name:
                                description: The case's name.
                                type: string
                            type: object
                          type: array
                        passed:
                          description: How many cases passed.
                          format: int32
                          minimum: 0.0
                          type: integer
                        time:
                          description: When the run ended.
                          format: date-time
                          type: string
                      type: object
                    endpointDigest:
                      description: A digest of its type, endpoint and model. State is kept for as long as this stays the same.
                      type: string
                    health:
                      description: What the latest evidence says.
                      enum:
                      - Unknown
                      - Healthy
                      - Failing
                      - RateLimited
                      - OutOfQuota
                      - Misconfigured
                      - OverBudget
                      - FailingChecks
                      - Drill
                      - Disabled
                      type: string
                    heldUntil:
                      description: While a bad key, spent quota or a long Retry-After holds it out, when that is tested again.
                      format: date-time
                      type: string
                    latencyMillis:
                      description: Its usual delay before an answer starts, in milliseconds.
                      format: int64
                      minimum: 0.0
                      type: integer
                    message:
                      description: The same in a sentence.
                      type: string
                    name:
                      description: The provider's name.
                      type: string
                    openedAt:
                      description: When its breaker opened, until it closes.
                      format: date-time
                      type: string
                    probeLatencyMillis:
                      description: The same for probes alone.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: The cause of the latest failure, in one word.
                      type: string
                    relapses:
                      description: How many times in a row its breaker reopened soon after closing.
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                    retryAt:
                      description: When it gets its next trial, as of this write.
                      format: date-time
                      type: string
                    secretsDigest:
                      description: The versions of the Secrets that it uses, as a digest. A change ends a hold at once.
                      type: string
                    since:
                      description: When it last became usable or unusable.
                      format: date-time
                      type: string
                    spend:
                      description: What it has been asked for on one UTC day.
                      properties:
                        cost:
                          description: What they cost, when the provider has a price.
                          format: double
                          type: number
                        currency:
                          description: The currency of the costs.
                          type: string
                        day:
                          description: The UTC day.
                          format: date
                          type: string
                        probeCost:
                          description: Their cost, when the provider has a price.
                          format: double
                          type: number
                        probeTokens:
                          description: Their tokens.
                          format: int64
                          minimum: 0.0
                          type: integer
                        probes:
                          description: Probes sent.
                          format: int64
                          minimum: 0.0
                          type: integer
                        tokens:
                          description: Input and output tokens, those of probes included.
                          format: int64
                          minimum: 0.0
                          type: integer
                      type: object
                    usable:
                      description: Whether its breaker is closed and nothing holds it out.
                      type: boolean
                    window:
                      description: Calls within the breaker's window.
                      properties:
                        calls:
                          description: Requests and probes that passed or failed.
                          format: int32
                          minimum: 0.0
                          type: integer
                        failures:
                          description: Those that failed.
                          format: int32
                          minimum: 0.0
                          type: integer
                        timeouts:
                          description: The failures that were timeouts.
                          format: int32
                          minimum: 0.0
                          type: integer
                      type: object
                  type: object
                type: array
              queue:
                description: Work that waits.
                properties:
                  depth:
                    description: How many jobs wait.
                    format: int64
                    minimum: 0.0
                    type: integer
                  externalDepth:
                    description: The part of depth that queue.externalDepth last reported.
                    format: int64
                    minimum: 0.0
                    type: integer
                  message:
                    description: Why the external depth cannot be read just now. It then keeps its last value.
                    type: string
                  oldest:
                    description: When the oldest job in llmroute's own store was stored.
                    format: date-time
                    type: string
                  oldestAgeSeconds:
                    description: That job's age as of this write.
                    format: int64
                    minimum: 0.0
                    type: integer
                  storeProblem:
                    description: Why llmroute's own store takes no new job.
                    type: string
                type: object
              since:
                description: When the route entered this level.
                format: date-time
                type: string
              sla:
                description: How the route has done against spec.sla.
                properties:
                  asOf:
                    description: The time up to which these totals run.
                    format: date-time
                    type: string
                  availability:
                    description: The percentage of the observed time for which the route was up.
                    format: double
                    type: number
                  days:
                    description: The totals of each UTC day, oldest first.
                    items:
                      properties:
                        day:
                          description: The UTC day.
                          format: date
                          type: string
                        down:
                          description: Seconds down.
                          format: double
                          type: number
                        maintenance:
                          description: Seconds under a mode that people chose.
                          format: double
                          type: number
                        unobserved:
                          description: Seconds when llmroute was not running.
                          format: double
                          type: number
                        up:
                          description: Seconds up.
                          format: double
                          type: number
                        waits:
                          description: Waits, as BUCKET:COUNT pairs. Bucket n holds those up to 2^(n/8) milliseconds.
                          type: string
                      type: object
                    type: array
                  downSeconds:
                    description: Time at level 2 or above, plus the failed share of every other second's requests.
                    format: double
                    type: number
                  errorBudgetLeftPercent:
                    description: How much of that is left. It goes below zero once the SLA is breached.
                    format: double
                    type: number
                  errorBudgetSeconds:
                    description: The downtime that the target allows in a whole window.
                    format: double
                    type: number
                  latencyP95Millis:
                    description: The wait for an answer to start that 95% of requests stayed under, in milliseconds.
                    format: int64
                    minimum: 0.0
                    type: integer
                  latencyTargetMillis:
                    description: What spec.sla asks for, in milliseconds.
                    format: int64
                    minimum: 0.0
                    type: integer
                  maintenanceSeconds:
                    description: Time under a mode that people chose. It counts as neither up nor down.
                    format: double
                    type: number
                  recent:
                    description: The last six hours' downtime, from which burn rates are measured.
                    items:
                      properties:
                        from:
                          description: When this stretch began.
                          format: date-time
                          type: string
                        seconds:
                          description: How much of it was down.
                          format: double
                          type: number
                        to:
                          description: When it ended.
                          format: date-time
                          type: string
                      type: object
                    type: array
                  target:
                    description: The percentage that spec.sla asks for.
                    format: double
                    type: number
                  unobservedSeconds:
                    description: Time when llmroute was not running. It counts as neither up nor down.
                    format: double
                    type: number
                  warning:
                    description: Why this set-up cannot be expected to meet the target.
                    type: string
                type: object
              state:
                description: 'The level''s name: Normal, Fallback, Unavailable, Manual or Stopped.'
                enum:
                - Normal
                - Fallback
                - Unavailable
                - Manual
                - Stopped
                type: string
              worstState:
                description: The highest level since the route left level 0.
                enum:
                - Normal
                - Fallback
                - Unavailable
                - Manual
                - Stopped
                type: string
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        title: LlmRoute
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, as it is used in labels
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Level
      type: integer
      jsonPath: .status.level
    - name: State
      type: string
      jsonPath: .status.state
    - name: Active
      type: string
      jsonPath: .status.activeProvider
    - name: Breakers
      type: string
      jsonPath: .status.breakers
    - name: Queue
      type: integer
      jsonPath: .status.queue.depth
    - name: Checked
      type: date
      jsonPath: .status.lastChecked
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Availability
      type: number
      jsonPath: .status.sla.availability
      priority: 1
    - name: Budget
      type: number
      jsonPath: .status.sla.errorBudgetLeftPercent
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.message
      priority: 1
