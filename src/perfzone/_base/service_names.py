"""The zones and tags that describe a service. Its integrations write them, and readers know them.

The zones are few, so that the report stays short. What tells their calls apart is in a tag.
"""

# ---- Zones ----

REQUEST = "request"  # that the service answered
TASK = "task"  # that a worker took from a queue
QUERY = "query"  # to a database
REDIS = "redis"
HTTP = "http"  # a call of an upstream service
RPC = "rpc"
PUBLISH = "publish"  # of a task or a message to a queue
TASK_CALL = "(task)"  # a whole spawned task or job, which only `Source.with_task_calls` shows

# ---- Tags ----

ROUTE = "route"  # the template, as /items/{id}
METHOD = "method"
STATUS = "status"  # the HTTP status of a request
ID = "id"  # the request's or task's id, or else its trace id
TRACE_ID = "trace_id"
URL = "url"  # the path and the query string, under --capture url
HEADER_PREFIX = "header."  # and then the name in lower case, under --capture header:NAME
TASK_NAME = "task"
PUBLISHED = "published"  # the name of the task, or else of the queue
PUBLISHED_ID = "published_id"  # which is the id of the task that takes it
QUEUE_WAIT_NS = "queue_wait_ns"
QUEUED_NS = "queued_ns"  # of a job's task call: from its submission to its start
CREATED_BY = "task.created_by"  # of a task call: the id of the task call in which it was created
STATEMENT = "statement"  # without its literals

# A call inherits its request's tags, so those of an upstream call must have other keys.
UPSTREAM = "upstream"  # its host and port
UPSTREAM_METHOD = "upstream_method"
UPSTREAM_STATUS = "upstream_status"

UNMATCHED_ROUTE = "(unmatched)"

# For each zone, the tag that says which sort of call it is.
DETAIL_TAGS = {
    REQUEST: ROUTE,
    TASK: TASK_NAME,
    QUERY: STATEMENT,
    REDIS: STATEMENT,
    HTTP: UPSTREAM,
    RPC: UPSTREAM_METHOD,
    PUBLISH: PUBLISHED,
}
