openapi: 3.0.3
info:
  title: Latchkey
  version: "1"
  description: >-
    A replicated key-value store and lock service. Any node takes any request.
    Unknown, repeated, empty and malformed parameters and fields are refused.
    Answers may gain fields, which clients ignore.
security: [{}, {bearer: []}, {basic: []}]

paths:
  /v1/kv/{key}:
    parameters:
      - {name: key, in: path, required: true, schema: &name {$ref: "#/components/schemas/Name"}}
    get:
      operationId: get
      summary: Read a key's value
      parameters: &readParameters
        - &atRevision {$ref: "#/components/parameters/atRevision"}
        - &consistency {$ref: "#/components/parameters/consistency"}
        - &ifMatch {$ref: "#/components/parameters/ifMatch"}
        - &ifNoneMatch {$ref: "#/components/parameters/ifNoneMatch"}
      responses:
        <<: &readErrors
          "400": &problem {$ref: "#/components/responses/Problem"}
          "401": *problem
          "403": *problem
          "429": *problem
          "503": *problem
        "200":
          description: The value.
          headers: &keyHeaders
            ETag: {$ref: "#/components/headers/ETag"}
            Latchkey-Revision: &revisionHeader {$ref: "#/components/headers/Revision"}
          content: &bytes
            application/octet-stream: {schema: {type: string, format: binary}}
        "304": &unchanged {description: The key matches If-None-Match., headers: *keyHeaders}
        "404": *problem
        "410": *problem
        "412": *problem
    head:
      operationId: head
      summary: Read a key's revision and size
      parameters: *readParameters
      responses:
        "200": {description: The key exists., headers: *keyHeaders}
        "304": *unchanged
        "404": {description: The key is absent., headers: &readHeaders {Latchkey-Revision: *revisionHeader}}
        default: {description: As for GET.}
    put:
      operationId: put
      summary: Store the body as a key's value
      parameters:
        - name: ttl
          in: query
          description: A duration from 100ms to 30d, or "lock" to end the key with the token. "keep" leaves a key that exists with its TTL, lock or lease.
          schema: {type: string, example: 30s}
        - &ifRevision {$ref: "#/components/parameters/ifRevision"}
        - *ifMatch
        - *ifNoneMatch
        - &lock {$ref: "#/components/parameters/lock"}
        - &fence {$ref: "#/components/parameters/fence"}
        - &idempotencyKey {$ref: "#/components/parameters/idempotencyKey"}
        - &since {$ref: "#/components/parameters/idempotencySince"}
        - &age {$ref: "#/components/parameters/idempotencyAge"}
      requestBody: {description: Up to 1.5 MiB of any type., content: *bytes}
      responses:
        <<: &keyErrors
          <<: &writeErrors
            <<: *readErrors
            "409": *problem
            "413": *problem
            "410": *problem
            "422": *problem
            "504": *problem
            "507": *problem
          "412": *problem
        "200": {description: The key was replaced., headers: *keyHeaders, content: &itemBody {application/json: {schema: &item {$ref: "#/components/schemas/Item"}}}}
        "201": {description: The key was created., headers: *keyHeaders, content: *itemBody}
        "404": *problem
    post:
      operationId: add
      summary: Add to a decimal integer, which is 0 if absent
      parameters:
        - {name: add, in: query, required: true, schema: {type: integer, format: int64}}
        - *ifRevision
        - *ifMatch
        - *ifNoneMatch
        - *lock
        - *fence
        - *idempotencyKey
        - *since
        - *age
      responses:
        <<: *keyErrors
        "200": {description: The sum., headers: *keyHeaders, content: *itemBody}
    delete:
      operationId: delete
      summary: Delete a key
      parameters: [*ifRevision, *ifMatch, *ifNoneMatch, *lock, *fence, *idempotencyKey, *since, *age]
      responses:
        <<: *keyErrors
        "200": &deletedAnswer
          description: How many keys were deleted.
          content: {application/json: {schema: &deleted {$ref: "#/components/schemas/Deleted"}}}

  /v1/kv:
    get: &listRoute
      operationId: list
      summary: Read one page of keys, in order, at one revision
      parameters:
        - &prefix {name: prefix, in: query, allowEmptyValue: true, schema: {type: string}}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, default: 1000}}
        - &after {name: after, in: query, description: The last name of the previous page., schema: *name}
        - &values {name: values, in: query, description: False gives sizes in place of values., schema: {type: boolean, default: true}}
        - {name: separator, in: query, description: Keys that have this after the prefix are folded into folders., schema: *name}
        - &binaryKeys {name: binary_keys, in: query, description: It changes nothing., deprecated: true, schema: {type: boolean}}
        - *atRevision
        - *consistency
      responses:
        <<: *readErrors
        "410": *problem
        "200":
          description: A page, which ends at the limit or after 4 MiB.
          headers: *readHeaders
          content:
            application/json:
              schema:
                type: object
                required: [revision, items, more]
                properties:
                  revision: &revision {$ref: "#/components/schemas/Revision"}
                  items: {type: array, items: *item}
                  folders: {type: array, items: *name, description: They count towards the limit. The next page is after the highest name of any list.}
                  folders_base64: {type: array, items: &base64 {type: string, format: byte}, description: The folders that are not UTF-8.}
                  more: &flag {type: boolean}
    head: {<<: *listRoute, operationId: listHead}
    delete:
      operationId: deletePrefix
      summary: Delete every key with a prefix, atomically
      parameters: [{name: prefix, in: query, required: true, schema: *name}, *lock, *fence, *idempotencyKey, *since, *age]
      responses: {<<: *writeErrors, "200": *deletedAnswer}

  /v1/txn:
    post:
      operationId: txn
      summary: Run one of two lists of operations, atomically
      parameters: [*lock, *fence, *idempotencyKey, *since, *age]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Txn"}}}
      responses:
        <<: *writeErrors
        "200":
          description: Which branch ran, and a result for each of its operations.
          content:
            application/json:
              schema:
                type: object
                required: [succeeded, revision, results]
                properties:
                  succeeded: *flag
                  revision: *revision
                  results: {type: array, items: {oneOf: [*item, *deleted]}}

  /v1/batch:
    post:
      operationId: batch
      summary: Run up to 1,024 independent operations
      parameters: [*since, *age]
      requestBody:
        description: Up to 4 MiB of "METHOD SP path?query SP body-length [SP idempotency-key] LF body LF".
        content: &frames {application/vnd.latchkey.batch: {schema: {type: string, format: binary}}}
      responses:
        <<: *readErrors
        "200":
          description: In any order, "index SP status SP body-length SP revision SP etag-revision LF body LF".
          content: *frames
        "413": *problem

  /v1/history:
    get: &historyRoute
      operationId: history
      summary: Read the updates that changed a key or a prefix, newest first
      parameters:
        - &keyOrPrefix {name: key, in: query, description: Give either this or prefix., schema: *name}
        - *prefix
        - {name: before, in: query, description: "Only updates below this revision, or made by this time.", schema: &moment {$ref: "#/components/schemas/Moment"}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 100}}
        - *values
        - *binaryKeys
        - *consistency
      responses:
        <<: *readErrors
        "200":
          description: A page, which ends at the limit or after 4 MiB.
          headers: *readHeaders
          content:
            application/json:
              schema:
                type: object
                required: [items, more, oldest_revision]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Update"}}
                  more: *flag
                  cut: {type: boolean, description: "Set on the last page if the updates up to oldest_revision are gone."}
                  oldest_revision: *revision
    head: {<<: *historyRoute, operationId: historyHead}
    delete:
      operationId: forget
      summary: End the history, and erase what was replaced or deleted from every node's files
      description: It needs an unlimited token, and lasts while any node is at work. A repeat does no harm.
      parameters: [{name: before, in: query, description: The oldest revision to keep. By default it is the present one., schema: *moment}]
      responses:
        <<: *readErrors
        "200":
          description: Every node has confirmed.
          content: &forgotten
            application/json:
              schema:
                type: object
                required: [oldest_revision, confirmed, unconfirmed]
                properties: {oldest_revision: *revision, confirmed: &nodeIDs {type: array, items: {type: integer}}, unconfirmed: *nodeIDs}
        "202": {description: The unconfirmed nodes erase when they can., content: *forgotten}
        "410": *problem
        "504": *problem

  /v1/watch:
    get: &watchRoute
      operationId: watch
      summary: Follow the changes to a key or a prefix
      parameters:
        - *keyOrPrefix
        - *prefix
        - {name: after, in: query, description: Start after this revision., schema: *moment}
        - {name: initial, in: query, description: Send the present keys first., schema: {type: boolean, default: false}}
        - {name: previous, in: query, description: Give each change the item that it replaced., schema: {type: boolean, default: false}}
        - *binaryKeys
        - {name: Last-Event-ID, in: header, description: Beats after and initial., schema: *revision}
        - {name: consistency, in: query, schema: {type: string, enum: [lease, quorum], default: quorum}}
      responses:
        <<: *readErrors
        "200":
          description: >-
            Server-Sent Events, whose data is an Event. One named "error" has a Problem, and is the last.
            A browser's EventSource gets that event alone in place of a 429 or a 503, so that it tries again.
          headers: {Latchkey-Revision: {description: The revision after which the stream begins., schema: *revision}}
          content: {text/event-stream: {schema: &text {type: string}}}
        "410": *problem
        "507": *problem
    head: {<<: *watchRoute, operationId: watchHead}

  /v1/locks/{name}:
    parameters: [{name: name, in: path, required: true, schema: *name}]
    post:
      operationId: acquire
      summary: Acquire a lock, or queue for it
      parameters:
        - {name: ttl, in: query, description: From 100ms to 30d., schema: {type: string, default: 15s}}
        - {name: wait, in: query, description: Up to 24h., schema: {type: string, default: 0s}}
        - {name: owner, in: query, description: Only a label., schema: {type: string, maxLength: 256}}
        - {name: mode, in: query, description: Shared holders exclude only exclusive ones., schema: {type: string, enum: [exclusive, shared], default: exclusive}}
        - {name: limit, in: query, description: Makes it a semaphore of so many holders. Not with mode., schema: {type: integer, minimum: 1, maximum: 1024}}
        - *idempotencyKey
        - *since
        - *age
      responses: &grantAnswers
        <<: *writeErrors
        "200":
          description: The lock is the caller's.
          content:
            application/json:
              schema: {type: object, required: [name, token, ttl], properties: {name: *name, token: *revision, ttl: &seconds {$ref: "#/components/schemas/Seconds"}}}
    put:
      operationId: renew
      summary: Start a lock's TTL again
      parameters: &holderParameters [{name: token, in: query, required: true, schema: *revision}, *idempotencyKey, *since, *age]
      responses: *grantAnswers
    delete:
      operationId: release
      summary: Release a lock
      parameters: *holderParameters
      responses:
        <<: *writeErrors
        "200":
          description: The lock has passed to the next waiter, if there was one.
          content: {application/json: {schema: {type: object, required: [name, revision], properties: {name: *name, revision: *revision}}}}
    get: &getLockRoute
      operationId: getLock
      summary: See who holds a lock and who waits
      parameters: [*consistency]
      responses:
        <<: *readErrors
        "200": {description: The lock is held., headers: *readHeaders, content: {application/json: {schema: &heldLock {$ref: "#/components/schemas/Lock"}}}}
        "404": *problem
    head: {<<: *getLockRoute, operationId: getLockHead}

  /v1/locks:
    get: &listLocksRoute
      operationId: listLocks
      summary: Read one page of the locks that are held
      parameters: [*prefix, *limit, *after, *consistency]
      responses:
        <<: *readErrors
        "200":
          description: A page.
          headers: *readHeaders
          content:
            application/json:
              schema:
                type: object
                required: [revision, items, more]
                properties: {revision: *revision, items: {type: array, items: *heldLock}, more: *flag}
    head: {<<: *listLocksRoute, operationId: listLocksHead}

  /v1/status:
    get: &statusRoute
      operationId: status
      summary: What this node knows of the cluster
      responses:
        <<: *readErrors
        "200": {description: Ready or not., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
    head: {<<: *statusRoute, operationId: statusHead}

  /v1/digest:
    get: &digestRoute
      operationId: digest
      summary: A hash of this node's data, to compare replicas
      parameters: [{name: revision, in: query, description: Just after this update., schema: *moment}]
      responses:
        <<: *readErrors
        "200":
          description: Equal data has equal digests.
          content: {application/json: {schema: {type: object, required: [revision, digest], properties: {revision: *revision, digest: *text}}}}
        "404": *problem
        "410": *problem
    head: {<<: *digestRoute, operationId: digestHead}

  /v1/backup:
    get: &backupRoute
      operationId: backup
      summary: Download the data as of one revision
      responses:
        <<: *readErrors
        "200": {description: A checksummed backup., headers: *readHeaders, content: *bytes}
        "507": *problem
    head: {<<: *backupRoute, operationId: backupHead}

  /v1/trace:
    post:
      operationId: recordTrace
      summary: Record what this node, and those that it is linked to, do for a while
      parameters:
        - {name: duration, in: query, description: From 1ms to 10s., schema: {type: string, default: 2s}}
        - {name: early, in: query, description: Send the status as soon as the recording begins., schema: {type: boolean, default: false}}
      responses:
        <<: *readErrors
        "200":
          description: The recording has ended. It is truncated if a node had too many events to keep.
          content:
            application/json:
              schema: {type: object, required: [id, events, truncated], properties: {id: *text, events: {type: integer}, truncated: {type: boolean}}}

  /v1/trace/{id}:
    get: &drawTraceRoute
      operationId: drawTrace
      summary: Draw a recording of this node's as a space-time diagram
      parameters:
        - {name: id, in: path, required: true, schema: *text}
        - {name: key, in: query, description: "Leave out the locks and updates of other keys, and all acks.", schema: *text}
        - {name: prefix, in: query, description: "In place of key, the same for all keys that begin with it.", schema: *text}
        - name: kinds
          in: query
          description: Some of lock, update, ack, election, heartbeat and catch-up, with commas between.
          schema: {type: string, default: "lock,update,ack,election,catch-up"}
        - {name: from, in: query, description: The time in the recording at which to begin., schema: {type: string, default: 0s}}
        - {name: limit, in: query, description: How many events to draw., schema: {type: integer, minimum: 1, maximum: 2000, default: 300}}
      responses:
        <<: *readErrors
        "200": {description: "If more follows, the root's data-next is its `from`.", content: {image/svg+xml: {}}}
        "404": *problem
    head: {<<: *drawTraceRoute, operationId: drawTraceHead}

  /v1/revision:
    get: &revisionRoute
      operationId: revisionAt
      summary: Tell which revision a time names
      parameters: [{name: at, in: query, required: true, description: "RFC 3339, or a duration for that long ago.", schema: {type: string}}]
      responses:
        <<: *readErrors
        "200":
          description: That of the last update made by then.
          content: {application/json: {schema: {type: object, required: [revision], properties: {revision: *revision}}}}
        "410": *problem
    head: {<<: *revisionRoute, operationId: revisionAtHead}
    post:
      operationId: advanceRevision
      summary: Move the revision up, and compact etcd's API there
      description: It needs an unlimited token, and refuses a jump past the restore clock. A repeat does no harm.
      parameters: [{name: at_least, in: query, required: true, schema: {type: integer, minimum: 1}}]
      responses:
        <<: *readErrors
        "200":
          description: The new revision.
          content: {application/json: {schema: {type: object, required: [revision], properties: {revision: {type: integer}}}}}
        "504": *problem

  /v1/members/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}]
    put:
      operationId: addMember
      summary: Put a running node that has caught up on the roster
      responses: &rosterAnswers
        <<: *readErrors
        "200":
          description: The new roster.
          content: {application/json: {schema: {type: object, required: [roster], properties: {roster: &ids {type: array, items: &count {type: integer}}}}}}
        "409": *problem
        "504": *problem
    delete:
      operationId: removeMember
      summary: Take a node off the roster for good
      responses: {<<: *rosterAnswers, "404": *problem}

  /v1/tokens:
    get: &tokensRoute
      operationId: listTokens
      summary: List the tokens of this node's config, and the cluster's tokens and users
      responses:
        <<: *readErrors
        "200":
          description: The tokens, without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [name, source, unlimited, grants]
                      properties:
                        name: {type: string}
                        source: {type: string, enum: [config, cluster]}
                        unlimited: {type: boolean}
                        grants:
                          type: array
                          description: Permissions on ranges that are no prefix, or only to write, are left out.
                          items: {type: object, required: [prefix, read_only], properties: {prefix: {type: string}, read_only: {type: boolean}}}
                        roles: {type: array, items: {type: string}}
                        expires: &expires {type: string, format: date-time}
                        shadowed: {type: boolean, description: Set if the config has the same name and puts it out of force.}
    head: {<<: *tokensRoute, operationId: listTokensHead}

  /v1/tokens/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string, minLength: 1, maxLength: 256}}]
    post:
      operationId: createToken
      summary: Create a token, with prefixes or unlimited
      description: It needs an unlimited token, and is refused on an open cluster. A repeat gets 409, since no node keeps the secret.
      parameters:
        - {name: prefix, in: query, description: To read and write., schema: &prefixes {type: array, items: {type: string}}}
        - {name: read_prefix, in: query, description: Only to read., schema: *prefixes}
        - {name: unlimited, in: query, schema: {type: boolean}}
        - {name: expires, in: query, description: A duration from 1s up., schema: {type: string, example: 90d}}
      responses:
        <<: *readErrors
        "200":
          description: The secret, this once.
          content: {application/json: {schema: {type: object, required: [name, token], properties: {name: {type: string}, token: {type: string}, expires: *expires}}}}
        "409": *problem
        "504": *problem
    delete:
      operationId: revokeToken
      summary: Revoke a token of the cluster, or delete one of etcd's users
      responses: &removalAnswers
        <<: *readErrors
        "200": {description: It is gone., content: {application/json: {schema: {type: object}}}}
        "404": *problem
        "504": *problem

  /v1/quotas:
    get: &quotasRoute
      operationId: listQuotas
      summary: List the quotas of the prefixes that the token may read, with their use
      responses:
        <<: *readErrors
        "200":
          description: The quotas. A limit of 0 is none.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items: &quota
                      type: object
                      required: [prefix, bytes, keys, max_bytes, max_keys]
                      properties: {prefix: {type: string}, bytes: *count, keys: *count, max_bytes: *count, max_keys: *count}
    head: {<<: *quotasRoute, operationId: listQuotasHead}

  /v1/quotas/{prefix}:
    parameters: [{name: prefix, in: path, required: true, schema: *name}]
    put:
      operationId: setQuota
      summary: Set or replace the quota of a prefix, in bytes, keys or both
      parameters:
        - {name: bytes, in: query, schema: {type: string, example: 1GiB}}
        - {name: keys, in: query, schema: {type: integer, minimum: 1}}
      responses:
        <<: *readErrors
        "200": {description: The quota and its use., content: {application/json: {schema: *quota}}}
        "504": *problem
    delete:
      operationId: deleteQuota
      summary: Lift the quota of a prefix
      responses: *removalAnswers

  /v1/openapi.json:
    get: &describeRoute
      operationId: describe
      summary: This document
      responses: {<<: *readErrors, "200": {description: OpenAPI 3., content: {application/json: {schema: {type: object}}}}}
    head: {<<: *describeRoute, operationId: describeHead}

  /metrics:
    get: &metricsRoute
      operationId: metrics
      summary: Metrics for Prometheus
      responses: {<<: *readErrors, "200": {description: The text format., content: &plain {text/plain: {schema: *text}}}}
    head: {<<: *metricsRoute, operationId: metricsHead}

  /debug/pprof/{name}:
    get: &profileRoute
      operationId: profile
      summary: One of Go's profiles
      description: It needs an unlimited token. The name `profile` is the CPU's, and an empty one lists them all.
      parameters:
        - {name: name, in: path, required: true, schema: *text}
        - {name: debug, in: query, description: "1 or 2 for text.", schema: {type: integer, minimum: 0, maximum: 2, default: 0}}
        - {name: gc, in: query, description: "1 collects the garbage first.", schema: {type: integer, minimum: 0, maximum: 1, default: 0}}
        - {name: seconds, in: query, description: "How long to profile the CPU.", schema: {type: integer, minimum: 1, maximum: 300, default: 30}}
      responses:
        <<: *readErrors
        "200": {description: "What `go tool pprof` reads, or the list.", content: {application/octet-stream: {}, text/plain: {}}}
        "404": *problem
    head: {<<: *profileRoute, operationId: profileHead}

  /healthz:
    get: {operationId: health, summary: Whether the process runs, security: [], responses: {"200": {description: It does., content: *plain}}}
    head: {operationId: headHealth, security: [], responses: {"200": {description: It runs.}}}

  /readyz:
    get:
      operationId: ready
      summary: Whether the node serves, as a member or as a follower
      security: []
      responses: {"200": {description: It does., content: *plain}, "503": *problem}
    head: {operationId: headReady, security: [], responses: {"200": {description: It is ready.}, "503": {description: It is not.}}}

  /:
    get: &consoleRoute
      operationId: console
      summary: The web console
      security: []
      responses: {"200": {description: Its page., content: {text/html: {}}}}
    head: {<<: *consoleRoute, operationId: consoleHead}

  /console/{file}:
    get: &consoleFileRoute
      operationId: consoleFile
      summary: A part of the web console. The names may change in any release
      security: []
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses: {"200": {description: "A script, style sheet or image.", content: {"*/*": {}}}, "404": *problem}
    head: {<<: *consoleFileRoute, operationId: consoleFileHead}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password.}

  parameters:
    consistency: {name: consistency, in: query, schema: {type: string, enum: [lease, quorum, stale], default: quorum}}
    atRevision: {name: revision, in: query, description: Read as of this revision., schema: *moment}
    ifRevision: {name: if_revision, in: query, description: Only if the key is at this revision; 0 means absent., schema: *revision}
    ifMatch: {name: If-Match, in: header, schema: *text}
    ifNoneMatch: {name: If-None-Match, in: header, schema: *text}
    lock: {name: lock, in: query, description: Only while the token holds this lock., schema: *name}
    fence: {name: token, in: query, description: The fencing token that goes with lock., schema: *revision}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat on any node gets the first answer, and changes nothing.
      schema: {type: string, minLength: 1, maxLength: 256}
    idempotencySince:
      name: Idempotency-Since
      in: header
      description: A revision from before the first attempt. A write whose Idempotency-Key may have been forgotten since gets 504.
      schema: *revision
    idempotencyAge: {name: Idempotency-Age, in: header, description: "The same by the time since the first attempt, such as 1500ms.", schema: *text}

  headers:
    ETag: {description: The key's revision in double quotes., required: true, schema: {type: string, pattern: '^"[1-9][0-9]*"$'}}
    Revision: {description: The store's revision. A watch after it misses nothing., required: true, schema: *revision}

  responses:
    Problem:
      description: An error. Only after a 504 may a write have been applied.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Name: {type: string, minLength: 1, maxLength: 16384, description: "Up to 16 KiB, slashes included. A lock's name is up to 1024 bytes of UTF-8."}
    Moment: {type: string, description: "A revision, or a time for the last update made by then: RFC 3339, or a duration such as 10m for that long ago."}
    Revision: {type: integer, format: int64, minimum: 0, maximum: 9007199254740991}
    Seconds: {type: number, minimum: 0}
    Item:
      type: object
      description: >-
        A key is in key if it is UTF-8, and else in key_base64, and so is a value. An absent key has revision 0.
        The answer to a write has only those and the revision.
      required: [revision]
      properties:
        <<: &keyAndValue {key: *name, key_base64: *base64, value: *text, value_base64: *base64}
        revision: *revision
        created: *revision
        version: *count
        size: *count
        ttl: *seconds
        ttl_left: *seconds
        lock: *name
        lease: {type: string, description: "The lease of etcd's API with which the key ends, in hexadecimal."}
    Deleted: {type: object, required: [deleted, revision], properties: {deleted: *count, revision: *revision}}
    Txn:
      type: object
      additionalProperties: false
      properties:
        if: {type: array, maxItems: 1024, items: {$ref: "#/components/schemas/Condition"}}
        then: &branch {type: array, maxItems: 1024, items: {$ref: "#/components/schemas/Op"}}
        else: *branch
    Condition:
      type: object
      description: A key and exactly one comparison.
      additionalProperties: false
      minProperties: 2
      maxProperties: 2
      properties: {<<: *keyAndValue, revision: *revision}
    Op:
      type: object
      description: A put has one of the two values and may have a ttl. An add has by. A delete may have a prefix in place of its key.
      additionalProperties: false
      required: [op]
      properties:
        <<: *keyAndValue
        prefix: *name
        prefix_base64: *base64
        op: {type: string, enum: [put, delete, add, get]}
        ttl: {oneOf: [*seconds, {type: string, description: 'A duration such as 30s or 7d, or "lock".'}]}
        by: {type: integer, format: int64}
    Event:
      type: object
      required: [revision, changes]
      properties:
        revision: *revision
        changes: &changes
          type: array
          items: {type: object, required: [type], properties: {<<: *keyAndValue, type: {type: string, enum: [put, delete]}, size: {type: integer}, previous: *item}}
    Update:
      type: object
      required: [revision, changes]
      properties:
        revision: *revision
        time: {type: string, format: date-time, description: The wall clock of the node that made it.}
        by: {type: string, description: The name of the caller's token.}
        expired: {type: boolean, description: It ended a TTL.}
        truncated: {type: boolean, description: It made more changes than one answer holds.}
        changes: *changes
    Holder:
      type: object
      required: [owner, token, ttl]
      properties: {owner: *text, token: *revision, ttl: *seconds, ttl_left: *seconds}
    Lock:
      type: object
      required: [name, holder, holders, waiters]
      properties:
        name: *name
        holder: &holder {$ref: "#/components/schemas/Holder"}
        holders: {type: array, items: *holder, description: In the order of their tokens. The first is the holder.}
        mode: {type: string, enum: [shared], description: Absent unless the holders are shared ones.}
        limit: {type: integer, description: Absent unless the lock is a semaphore.}
        waiters: {type: array, items: {type: object, required: [owner], properties: {owner: *text}}}
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: *text
        title: *text
        status: *count
        code:
          type: string
          enum: [bad_request, unauthorized, forbidden, not_found, method_not_allowed, not_a_number, overflow, lock_held, lock_lost, limit_mismatch,
                 already_exists, membership_refused, history_gone, condition_failed, too_large, idempotency_mismatch, overloaded, not_applied,
                 outcome_unknown, no_space]
        detail: *text
        revision: *revision
        oldest_revision: *revision
        final: {type: boolean, description: No repeat can learn the outcome.}
        holder: *holder
    Status:
      type: object
      required: [node, version, cluster_id, ready, epoch, coordinator, members, roster, strategy, revision, problems, nodes, elections]
      properties:
        node: *count
        version: *text
        cluster_id: *text
        ready: *flag
        reason: *text
        epoch: *count
        coordinator: *count
        members: *ids
        roster: *ids
        strategy: *text
        revision: *revision
        oldest_revision: *revision
        oldest_time: {type: string, format: date-time}
        rules: *count
        problems: {type: array, items: *text}
        digest: *text
        keys: *count
        data_bytes: *count
        quota_bytes: *count
        clock_offset: {type: number}
        clock_error: *seconds
        access:
          type: object
          description: What the caller's token allows. `prefix` and `read_only` repeat the first of `grants`.
          required: [prefix, read_only, grants]
          properties:
            name: *text
            prefix: *text
            read_only: *flag
            grants: {type: array, items: {type: object, required: [prefix, read_only], properties: {prefix: *text, read_only: *flag}}}
        source: {type: integer, description: The member through which a follower serves.}
        tokens_digest: {type: string, description: Equal on nodes with the same auth.tokens. Only an unlimited token sees it.}
        archive:
          type: object
          description: Present with backup.to. Only the node that is shipping knows the latest revision that can be restored, and how long the archive has been lacking an update.
          properties: {shipping: *flag, revision: *revision, lag: *seconds}
        held_back:
          type: array
          description: The callers that this node has held to their share in the last minute. A limited token sees only itself.
          items: {type: object, properties: {caller: *text, resource: *text}}
        restart_needed: {type: array, items: *text, description: The changed settings that wait for a restart.}
        nodes:
          type: array
          items:
            type: object
            properties: {id: *count, http: *text, linked: *flag, member: *flag, voter: *flag, follower: *flag, revision: *revision, round_trip: *seconds, strategy: *text,
              laggard: {type: string, enum: [overdue, slow_link, slow_disk], description: Why the node is kept out of the view for being slow.}}
        elections:
          type: array
          items:
            type: object
            properties:
              epoch: *count
              cause: *text
              node: *count
              detail: *text
              coordinator: *count
              members: *ids
              strategy: *text
              at: {type: string, format: date-time}
              took: *seconds
              messages: {type: object, additionalProperties: *count}
