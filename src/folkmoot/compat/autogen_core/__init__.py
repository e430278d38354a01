"""`autogen_core` 0.7.5: agents that pass typed messages through a runtime."""

import sys

from folkmoot.compat.aliases import missing_names

from ._agent import (
    Agent,
    AgentMetadata,
    AgentProxy,
    AgentRuntime,
    BaseAgent,
    default_subscription,
    type_subscription,
)
from ._cancellation_token import CancellationToken
from ._component_config import (
    Component,
    ComponentBase,
    ComponentFromConfig,
    ComponentLoader,
    ComponentModel,
    ComponentSchemaType,
    ComponentToConfig,
    ComponentType,
    is_component_class,
    is_component_instance,
)
from ._context import (
    AgentInstantiationContext,
    MessageContext,
    MessageHandlerContext,
    SubscriptionInstantiationContext,
)
from ._ids import AgentId, AgentType, TopicId
from ._intervention import DefaultInterventionHandler, DropMessage, InterventionHandler
from ._routed_agent import ClosureAgent, ClosureContext, RoutedAgent, event, message_handler, rpc
from ._serialization import JSON_DATA_CONTENT_TYPE, MessageSerializer, try_get_known_serializers_for_type
from ._single_threaded_agent_runtime import SingleThreadedAgentRuntime
from ._subscription import DefaultSubscription, DefaultTopicId, Subscription, TypePrefixSubscription, TypeSubscription
from ._types import FunctionCall, Image
from .logging import EVENT_LOGGER_NAME, ROOT_LOGGER_NAME, TRACE_LOGGER_NAME

__all__ = [
    "EVENT_LOGGER_NAME",
    "JSON_DATA_CONTENT_TYPE",
    "ROOT_LOGGER_NAME",
    "TRACE_LOGGER_NAME",
    "Agent",
    "AgentId",
    "AgentInstantiationContext",
    "AgentMetadata",
    "AgentProxy",
    "AgentRuntime",
    "AgentType",
    "BaseAgent",
    "CancellationToken",
    "ClosureAgent",
    "ClosureContext",
    "Component",
    "ComponentBase",
    "ComponentFromConfig",
    "ComponentLoader",
    "ComponentModel",
    "ComponentSchemaType",
    "ComponentToConfig",
    "ComponentType",
    "DefaultInterventionHandler",
    "DefaultSubscription",
    "DefaultTopicId",
    "DropMessage",
    "FunctionCall",
    "Image",
    "InterventionHandler",
    "MessageContext",
    "MessageHandlerContext",
    "MessageSerializer",
    "RoutedAgent",
    "SingleThreadedAgentRuntime",
    "Subscription",
    "SubscriptionInstantiationContext",
    "TopicId",
    "TypePrefixSubscription",
    "TypeSubscription",
    "default_subscription",
    "event",
    "is_component_class",
    "is_component_instance",
    "message_handler",
    "rpc",
    "try_get_known_serializers_for_type",
    "type_subscription",
]

__getattr__ = missing_names(__name__)

# AutoGen has a private module for nearly every name, and programs import from them.
for _module in (
    *("agent_id", "agent_instantiation", "agent_metadata", "agent_proxy", "agent_runtime", "agent_type", "base_agent"),
    *("closure_agent", "constants", "default_subscription", "default_topic", "image", "message_context"),
    *("message_handler_context", "subscription_context", "topic", "type_prefix_subscription", "type_subscription"),
):
    sys.modules[f"{__name__}._{_module}"] = sys.modules[__name__]
