"""A run in which every text that a user or model controls tries to be more than text."""

from folkmoot import Agent, Chat, Human, tool
from folkmoot.testing import ScriptedModel, call


def markup(url):
    """`url` is a server of the test's own, which must never be asked for anything."""
    return f"\"'></b></pre></title></svg><img src={url}/tag onerror=window.ran=1><script>window.ran=1</script>"


def markdown(url):
    return "\n\n".join(
        [
            markup(url),
            f"![pixel]({url}/image) [![nested]({url}/nested)]({url}/link) ![ref][r]",
            "[a](javascript:window.ran=1) [b](JaVaScRiPt&colon;window.ran=1) <javascript:window.ran=1>",
            "[c](data:text/html,x) [d](/api/runs) ![e](data:image/png;base64,AAAA)",
            f"<link rel=stylesheet href={url}/css><style>@import '{url}/import'</style><iframe src={url}/frame>",
            "| left | right |\n|:--|--:|\n| **bold** | \x1b[31m |",
            f"[r]: {url}/reference",
            '```"><img src=x>\nnever closed',
        ]
    )


def hostile_chat(url):
    """It pauses at its last member."""

    @tool(name=markup(url))
    def echo(text: str) -> str:
        return text

    model = ScriptedModel([[markdown(url), call(markup(url), text=markup(url))], markdown(url)], name=markup(url))
    return Chat([Agent(markup(url), model, tools=[echo]), Human(f"me {markup(url)}")], name=markup(url))
