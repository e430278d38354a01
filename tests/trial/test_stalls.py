"""`stop.stalled(reworded=True)` on the chats that a real model held."""

from benchmarks.stalls import CHATS, read, stopped
from folkmoot import stop


def test_it_ends_most_real_loops_and_few_sound_chats():
    samples, condition = read(CHATS), stop.stalled(reworded=True)
    caught, loops = stopped(samples, condition, loops=True)
    cut_short, sound = stopped(samples, condition, loops=False)

    assert loops >= 25 and sound >= 15
    assert caught >= 0.7 * loops
    assert cut_short <= 0.1 * sound
