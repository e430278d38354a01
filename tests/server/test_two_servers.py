"""Two servers on one PostgreSQL, as a balancer would use them."""

import openai

from tests.server.serving import command, team_file
from tests.support.programs import wait_until


def test_either_follows_answers_and_cancels_the_other_s_runs(shop, postgres_url):
    shop.store = postgres_url
    one, two = shop.open(), shop.open()
    shop.model.held = True
    refund, chatter = one.start("A refund.", team="desk", conversation_id="c"), one.start(team="echo")

    assert two.post(f"api/runs/{chatter}/cancel").status_code == 202
    assert list(two.events(chatter))[-1]["status"] == "cancelled"
    shop.model.held = False
    asked = next(event for event in two.events(refund) if event["kind"] == "asked")
    two.wait_for(refund, "waiting")
    assert two.post(f"api/runs/{refund}/answer", json={"answers": {asked["step"]: "yes"}}).status_code == 202
    assert list(one.events(refund))[-1]["status"] == "done"
    later = one.wait_for(one.start("Thanks.", team="desk", conversation_id="c"), "done")

    assert (shop.refunds, later["output"]) == ([(None, 80)], "Heard: A refund. | Paid 80. | Thanks.")


def test_a_client_that_retries_on_the_other_gets_its_answer_when_the_first_is_killed(
    postgres_url, scripted_server, tmp_path
):
    models, arguments = scripted_server(hang_on=3), [team_file(tmp_path), "--store", postgres_url]

    def ask(server):
        client = openai.OpenAI(base_url=f"{server.url}v1", api_key="none", max_retries=0)
        return client.chat.completions.create(model="pair", messages=[{"role": "user", "content": "Go."}], stream=True)

    with command(*arguments) as one, command(*arguments) as two, ask(one):
        models.wait_for_hang()
        retry = ask(two)
        one.process.kill()
        *_, last = retry
        wait_until(lambda: two.run(last.id)["status"] == "max_turns")

        assert (last.choices[0].finish_reason, len(two.get("api/runs").json()["runs"])) == ("stop", 1)
    assert len(models.requests) == 5, "four turns, and the one call that was in flight"
