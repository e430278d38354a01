"""What the tests of every part share: the network guard, a scripted model server and real programs."""
