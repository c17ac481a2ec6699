"""Durable asyncio workflows on PostgreSQL that you can fork from any step."""

from typing import TYPE_CHECKING

from forkflow.client.client import Client
from forkflow.client.connecting import connect, migrate
from forkflow.client.handle import Handle
from forkflow.client.lineage import Change, StepComparison
from forkflow.client.matches import Matches
from forkflow.client.overview import DatabaseInfo
from forkflow.client.plans import ForkPlan
from forkflow.client.queues import QueueHandle, QueueInfo
from forkflow.client.schedules import ScheduleHandle, ScheduleInfo
from forkflow.client.sync import (
    SyncClient,
    SyncForkPlan,
    SyncHandle,
    SyncMatches,
    SyncQueueHandle,
    SyncRecovery,
    SyncScheduleHandle,
    connect_sync,
)
from forkflow.errors import (
    ControlRefused,
    DatabaseError,
    DatabaseUnavailable,
    DefinitionError,
    ForkflowError,
    ForkRefused,
    IdConflict,
    InvalidArgument,
    LimitExceeded,
    LocalDatabaseError,
    MissingKey,
    NoLiveWorkerWarning,
    NonRetryableError,
    NotApplied,
    NotFound,
    OutcomeUnknown,
    ReceiveTimeout,
    Remedy,
    ReplayMismatch,
    ResultTimeout,
    StepTimeout,
    StoredError,
    UnloadableValue,
    UnstorableValue,
    WorkflowCancelled,
    WorkflowCrashed,
    WorkflowTimeout,
)
from forkflow.forks.fields import Correction
from forkflow.histories.checking import ReplayReport, check_replay
from forkflow.histories.file import HistoryFileError
from forkflow.histories.upgrading import Upgrade
from forkflow.model.actions import ActionInfo
from forkflow.model.app import App
from forkflow.model.call import Call
from forkflow.model.filter import Filter
from forkflow.model.info import (
    Activity,
    EffectInfo,
    ErrorInfo,
    Folded,
    MessageInfo,
    MisfitGroup,
    StepInfo,
    Stranded,
    VersionInfo,
    WorkerInfo,
    WorkflowInfo,
)
from forkflow.model.injection import INJECTED, Inject
from forkflow.model.middleware import Attempt, Middleware, Running, Starting
from forkflow.model.problems import Problem
from forkflow.model.progress import Progress, RecoveryState
from forkflow.model.purged import Kept, Purged
from forkflow.model.queue import Limit, Queue, Rate
from forkflow.model.retry import Retry, RetryAfter
from forkflow.model.rotated import Rotated
from forkflow.model.rules import SkipReason
from forkflow.model.status import EffectState, Status, StepStatus
from forkflow.model.step import Step
from forkflow.model.stream import StreamItem
from forkflow.model.workflow import Workflow
from forkflow.recovery.handle import Recovery, RecoveryInfo
from forkflow.recovery.holds import HeldCall
from forkflow.recovery.looking import Doing, Doubt, FailedAttempt
from forkflow.recovery.preview import EffectPlan, StepPlan
from forkflow.recovery.triage import FailureGroup
from forkflow.replay.attributes import set_attributes
from forkflow.replay.children import ChildHandle, spawn
from forkflow.replay.continuing import continue_as
from forkflow.replay.current import Current, current, log_context
from forkflow.replay.messages import emit, publish, receive, send
from forkflow.replay.threads import heartbeat
from forkflow.replay.time import now, patched, sleep, sleep_until, uuid
from forkflow.sentry import report_to_sentry
from forkflow.values.codec import from_json, to_json
from forkflow.values.conversions import register_type
from forkflow.values.encryption import new_key
from forkflow.values.secrets import Masked

if TYPE_CHECKING:
    from pydantic import Secret
else:

    def __getattr__(name):
        if name != "Secret":
            raise AttributeError(f"module 'forkflow' has no attribute {name!r}")
        from pydantic import Secret  # which is slow to import

        return Secret


__all__ = [
    "INJECTED",
    "ActionInfo",
    "Activity",
    "App",
    "Attempt",
    "Call",
    "Change",
    "ChildHandle",
    "Client",
    "ControlRefused",
    "Correction",
    "Current",
    "DatabaseError",
    "DatabaseInfo",
    "DatabaseUnavailable",
    "DefinitionError",
    "Doing",
    "Doubt",
    "EffectInfo",
    "EffectPlan",
    "EffectState",
    "ErrorInfo",
    "FailedAttempt",
    "FailureGroup",
    "Filter",
    "Folded",
    "ForkPlan",
    "ForkRefused",
    "ForkflowError",
    "Handle",
    "HeldCall",
    "HistoryFileError",
    "IdConflict",
    "Inject",
    "InvalidArgument",
    "Kept",
    "Limit",
    "LimitExceeded",
    "LocalDatabaseError",
    "Masked",
    "Matches",
    "MessageInfo",
    "Middleware",
    "MisfitGroup",
    "MissingKey",
    "NoLiveWorkerWarning",
    "NonRetryableError",
    "NotApplied",
    "NotFound",
    "OutcomeUnknown",
    "Problem",
    "Progress",
    "Purged",
    "Queue",
    "QueueHandle",
    "QueueInfo",
    "Rate",
    "ReceiveTimeout",
    "Recovery",
    "RecoveryInfo",
    "RecoveryState",
    "Remedy",
    "ReplayMismatch",
    "ReplayReport",
    "ResultTimeout",
    "Retry",
    "RetryAfter",
    "Rotated",
    "Running",
    "ScheduleHandle",
    "ScheduleInfo",
    "Secret",
    "SkipReason",
    "Starting",
    "Status",
    "Step",
    "StepComparison",
    "StepInfo",
    "StepPlan",
    "StepStatus",
    "StepTimeout",
    "StoredError",
    "Stranded",
    "StreamItem",
    "SyncClient",
    "SyncForkPlan",
    "SyncHandle",
    "SyncMatches",
    "SyncQueueHandle",
    "SyncRecovery",
    "SyncScheduleHandle",
    "UnloadableValue",
    "UnstorableValue",
    "Upgrade",
    "VersionInfo",
    "WorkerInfo",
    "Workflow",
    "WorkflowCancelled",
    "WorkflowCrashed",
    "WorkflowInfo",
    "WorkflowTimeout",
    "check_replay",
    "connect",
    "connect_sync",
    "continue_as",
    "current",
    "emit",
    "from_json",
    "heartbeat",
    "log_context",
    "migrate",
    "new_key",
    "now",
    "patched",
    "publish",
    "receive",
    "register_type",
    "report_to_sentry",
    "send",
    "set_attributes",
    "sleep",
    "sleep_until",
    "spawn",
    "to_json",
    "uuid",
]
