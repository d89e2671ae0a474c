from evosearch.plugins import Plugin, baseline, operator


class Ones(Plugin):
    bits: int

    def score(self, genome):
        return sum(genome)

    @operator
    def draw(self, rng):
        return [rng.getrandbits(1) for _ in range(self.bits)]

    @operator
    def flip(self, rng, parent):
        parent[rng.randrange(self.bits)] ^= 1
        return parent

    @operator
    def cross(self, rng, one, other):
        return [rng.choice(pair) for pair in zip(one, other)]

    @baseline
    def stripes(self, rng):
        return [n % 2 for n in range(self.bits)]

    def policies(self, pool_size):
        return {"climb": Climb()}


class Climb:
    def ask(self, pool, turn, rng):
        return ("flip", pool) if pool else ("draw", [])

    def keep(self, pool, turn, child):
        return [max([*pool, child], key=lambda member: member.utility)]
