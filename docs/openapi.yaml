openapi: 3.1.0
info:
  title: Interlingua's own endpoints
  version: 0.1.0
  description: The gateway also serves the vendors' paths, which the vendors describe.
servers:
  - url: http://127.0.0.1:4545
security:
  - key: []
  - {}
paths:
  /interlingua/runs:
    post:
      operationId: run
      summary: Start, join, resume or replay a run of the tool loop
      parameters:
        - name: Idempotency-Key
          in: header
          description: Names the run. Without it, one is made up.
          schema: { type: string, minLength: 1, maxLength: 256 }
        - name: Last-Event-ID
          in: header
          description: Leaves out the events up to this one. It needs Idempotency-Key.
          schema: { type: string }
        - name: x-interlingua-task
          in: header
          description: The task in the ledger. The default is the run's key.
          schema: { type: string, maxLength: 256 }
        - name: x-interlingua-loss
          in: header
          schema: { enum: [strict, report] }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Run" }
      responses:
        "200":
          description: >-
            Server-sent events. Each has an `id`, its type as `event`, and an Event as `data`.
            Exactly one `completed` or `error` ends the stream.
          headers:
            Idempotency-Key:
              description: The run's key.
              schema: { type: string }
          content:
            text/event-stream:
              schema: { $ref: "#/components/schemas/Event" }
        "403": { $ref: "#/components/responses/Refusal", description: The key may not use a server. }
        "404": { $ref: "#/components/responses/Refusal", description: The run has had no such event. }
        "409": { $ref: "#/components/responses/Refusal", description: The key names another request. }
        default: { $ref: "#/components/responses/Refusal" }
  /interlingua/runs/{key}/cancel:
    post:
      operationId: cancelRun
      summary: Stop the model, let running tools finish, and end the run with an error
      parameters:
        - { name: key, in: path, required: true, schema: { type: string }, description: The run's key. }
      responses:
        "200":
          description: "`cancelled` is false if this gateway process is not running it."
          content:
            application/json:
              schema: { type: object, required: [cancelled], properties: { cancelled: { type: boolean } } }
        default: { $ref: "#/components/responses/Refusal" }
  /interlingua/unknown-calls:
    get:
      operationId: listUnknownCalls
      summary: List this key's tool calls whose outcome is unknown, oldest first
      responses:
        "200":
          description: The calls.
          content:
            application/json:
              schema:
                type: object
                required: [calls]
                properties:
                  calls: { type: array, items: { $ref: "#/components/schemas/UnknownCall" } }
        default: { $ref: "#/components/responses/Refusal" }
  /interlingua/unknown-calls/{key}:
    post:
      operationId: settleCall
      summary: Say what became of a call, so that its run can be resumed
      parameters:
        - { name: key, in: path, required: true, schema: { type: string }, description: The call's key. }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Settlement" }
      responses:
        "200":
          description: It is settled.
          content:
            application/json:
              schema: { type: object, required: [settled], properties: { settled: { const: true } } }
        "404": { $ref: "#/components/responses/Refusal", description: No call has this key. }
        "409": { $ref: "#/components/responses/Refusal", description: It is running or has another outcome. }
        default: { $ref: "#/components/responses/Refusal" }
  /interlingua/requests/{id}:
    get:
      operationId: getRequest
      summary: What the ledger holds of a request
      parameters:
        - name: id
          in: path
          required: true
          description: A reply's `x-interlingua-request-id`, or an event's `request_id`.
          schema: { type: string }
      responses:
        "200":
          description: The record.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Request" }
        "404": { $ref: "#/components/responses/Refusal", description: This key has no such ended request. }
        default: { $ref: "#/components/responses/Refusal" }
components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
      description: One of the gateway's keys. None is needed until one exists.
  responses:
    Refusal:
      description: Nothing was done.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message]
                properties:
                  message: { type: string }
                  code: { type: [string, "null"] }
                  param: { type: [string, "null"] }
  schemas:
    Run:
      description: A Chat Completions body without function tools, and with two more fields.
      type: object
      required: [model, messages]
      properties:
        model: { type: string }
        messages: { type: array, items: { type: object } }
        mcp: { type: array, items: { type: string }, description: Names of configured MCP servers. }
        limits:
          type: object
          additionalProperties: false
          properties:
            rounds: { type: integer, minimum: 1, default: 20 }
            seconds: { type: number, minimum: 0, default: 3600 }
            usd: { type: [number, string] }
    Event:
      oneOf:
        - $ref: "#/components/schemas/TextDelta"
        - $ref: "#/components/schemas/ReasoningSummary"
        - $ref: "#/components/schemas/ToolCallStart"
        - $ref: "#/components/schemas/ToolCallArgs"
        - $ref: "#/components/schemas/ToolResult"
        - $ref: "#/components/schemas/TurnUsage"
        - $ref: "#/components/schemas/Completed"
        - $ref: "#/components/schemas/Error"
    TextDelta:
      type: object
      required: [type, text]
      properties: { type: { const: text_delta }, text: { type: string } }
    ReasoningSummary:
      type: object
      required: [type, text]
      properties: { type: { const: reasoning_summary }, text: { type: string } }
    ToolCallStart:
      type: object
      required: [type, id, name]
      properties: { type: { const: tool_call_start }, id: { type: string }, name: { type: string } }
    ToolCallArgs:
      type: object
      required: [type, id, delta]
      properties: { type: { const: tool_call_args }, id: { type: string }, delta: { type: string } }
    ToolResult:
      type: object
      required: [type, id, name, output, is_error]
      properties:
        type: { const: tool_result }
        id: { type: string }
        name: { type: string }
        output: { type: string }
        is_error: { type: boolean }
    TurnUsage:
      description: Ends a turn of the model, which is stored by then.
      type: object
      required: [type, usage, cost, target, request_id]
      properties:
        type: { const: usage }
        usage: { $ref: "#/components/schemas/Usage" }
        cost: { $ref: "#/components/schemas/Cost" }
        target: { type: string }
        request_id: { type: string }
    Completed:
      description: The last turn, with the usage, cost and notes of all turns.
      type: object
      required: [type, text, reasoning, calls, citations, attachments, ending, usage, cost, target, notes, request_id]
      properties:
        type: { const: completed }
        text: { type: string }
        reasoning: { type: string }
        calls: { type: array, items: { type: object }, description: Calls that were cut short and not run. }
        citations: { type: array, items: { type: object } }
        attachments: { type: array, items: { type: object } }
        ending: { enum: [stop, tool_calls, length, context_full, refusal, filtered, unfinished] }
        usage: { $ref: "#/components/schemas/Usage" }
        cost: { $ref: "#/components/schemas/Cost" }
        target: { type: string }
        notes: { $ref: "#/components/schemas/Notes" }
        request_id: { type: string }
    Error:
      description: Discard the events of a turn that has had no `usage`.
      type: object
      required: [type, class, retryable, message, code]
      properties:
        type: { const: error }
        class: { $ref: "#/components/schemas/ErrorClass" }
        retryable: { type: boolean }
        retry_after_ms: { type: [integer, "null"] }
        message: { type: string }
        code: { type: [string, "null"] }
        request_id: { type: string }
        target: { type: [string, "null"] }
        cost: { $ref: "#/components/schemas/Cost" }
        notes: { $ref: "#/components/schemas/Notes" }
    ErrorClass:
      enum: [authentication, unknown_model, invalid_request, too_large, context_overflow, rate_limit,
             quota_exhausted, server_error, network, interrupted_stream, tool_failure]
    Cost:
      description: US dollars as a decimal string, or null if unknown.
      type: [string, "null"]
    Usage:
      description: Tokens. No count includes another.
      type: [object, "null"]
      properties:
        input: { type: integer }
        cache_read: { type: integer }
        output: { type: integer }
        reasoning: { type: integer }
    Notes:
      type: array
      items:
        type: object
        required: [code, kind, path, message]
        properties:
          code: { type: string }
          kind: { enum: [changed, dropped, blocked] }
          path: { type: string }
          message: { type: string }
    UnknownCall:
      type: object
      required: [key, run, tool, arguments, started]
      properties:
        key: { type: string, description: The idempotency key that the tool was given. }
        run: { type: string, description: The key of its run. }
        tool: { type: string }
        arguments: { type: object }
        started: { type: string, format: date-time }
    Settlement:
      oneOf:
        - type: object
          required: [ran, output]
          additionalProperties: false
          properties: { ran: { const: true }, output: { type: string }, is_error: { type: boolean } }
        - type: object
          required: [ran]
          additionalProperties: false
          properties: { ran: { const: false } }
    Outcome:
      enum: [answered, followed_up, failed, abandoned, refused, repeated, unknown]
    Request:
      type: object
      required: [id, model, task, target, outcome, error, cost, estimated, notes, passed_over, attempts, tools]
      properties:
        id: { type: string }
        model: { type: string }
        task: { type: [string, "null"] }
        target: { type: [string, "null"] }
        outcome: { $ref: "#/components/schemas/Outcome" }
        error: { anyOf: [{ $ref: "#/components/schemas/ErrorClass" }, { type: "null" }] }
        cost: { $ref: "#/components/schemas/Cost" }
        estimated: { type: boolean }
        notes: { $ref: "#/components/schemas/Notes" }
        passed_over: { type: array, items: { type: object } }
        attempts:
          type: array
          items:
            type: object
            required: [number, started, target, cause, outcome, total_us, usage, cost]
            properties:
              number: { type: integer }
              started: { type: string, format: date-time }
              target: { type: [string, "null"] }
              cause: { enum: [first, retry, fallback, follow_up] }
              outcome: { $ref: "#/components/schemas/Outcome" }
              status: { type: [integer, "null"] }
              total_us: { type: integer }
              usage: { $ref: "#/components/schemas/Usage" }
              cost: { $ref: "#/components/schemas/Cost" }
        tools:
          description: In a run, what became of the calls in this request's answer.
          type: array
          items:
            type: object
            required: [tool, outcome, started, total_us]
            properties:
              tool: { type: [string, "null"] }
              outcome: { $ref: "#/components/schemas/Outcome" }
              started: { type: string, format: date-time }
              total_us: { type: integer }
