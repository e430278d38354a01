"""`autogen_ext.runtimes.grpc`, on Temporal and a shared store. It does not speak AutoGen's wire protocol."""

from folkmoot.compat.aliases import missing_names

from ._limits import HostConnection
from ._worker_runtime import GrpcWorkerAgentRuntime
from ._worker_runtime_host import GrpcWorkerAgentRuntimeHost

__all__ = ["GrpcWorkerAgentRuntime", "GrpcWorkerAgentRuntimeHost", "HostConnection"]

__getattr__ = missing_names(__name__)
