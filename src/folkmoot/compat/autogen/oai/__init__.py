from folkmoot.compat.aliases import missing_names
from folkmoot.compat.autogen.cache import Cache
from folkmoot.compat.autogen.oai.client import OpenAIWrapper
from folkmoot.compat.autogen.oai.openai_utils import config_list_from_json, filter_config

__getattr__ = missing_names(__name__)
__all__ = ["Cache", "OpenAIWrapper", "config_list_from_json", "filter_config"]
