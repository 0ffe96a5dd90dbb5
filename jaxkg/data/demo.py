"""A made-up world of families, towns and firms, for a first run with no download.

Its regularities: relatives share a home, people work near home in their firm's trade
and speak their country's language, and kinship follows from marriage and parenthood.
"""

import itertools

import numpy as np

from jaxkg.data.arrays import strings
from jaxkg.data.triples import LabelledTriples

Fact = tuple[str, str, str]

_LANGUAGES = {
    "France": "French",
    "Italy": "Italian",
    "Japan": "Japanese",
    "Kenya": "Swahili",
    "Peru": "Spanish",
    "Norway": "Norwegian",
}
_CITIES = {
    "France": ("Paris", "Lyon"),
    "Italy": ("Rome", "Milan"),
    "Japan": ("Tokyo", "Osaka"),
    "Kenya": ("Nairobi", "Mombasa"),
    "Peru": ("Lima", "Cusco"),
    "Norway": ("Oslo", "Bergen"),
}
_SURNAMES = {
    "France": "Martin Dubois Moreau Laurent Girard Roux Fournier Lambert",
    "Italy": "Rossi Bianchi Romano Greco Conti Gallo Costa Ricci",
    "Japan": "Sato Suzuki Tanaka Ito Kato Yamada Mori Abe",
    "Kenya": "Otieno Kamau Mwangi Njoroge Odhiambo Mutua Kariuki Barasa",
    "Peru": "Quispe Flores Rojas Torres Vargas Mamani Ramos Castro",
    "Norway": "Hansen Olsen Berg Dahl Haugen Lund Moen Strand",
}
_GIVEN_NAMES = (
    "Ada Ben Cleo Dan Eva Finn Gia Hugo Ida Jon Kim Leo Mia Noah Olga Paul Rosa Sam "
    "Tess Uma Vera Will Yara Zoe"
)
_TRADES = {
    "Bakery": "baker",
    "Hospital": "nurse",
    "School": "teacher",
    "Garage": "mechanic",
}
_HOBBIES = "chess cycling fishing football gardening hiking painting singing"
_LEFT_OUT = 0.05

# True, and always left out: the answer to the manual's first query.
EXAMPLE: Fact = ("Ada Martin", "speaks", "French")


def demo_triples() -> LabelledTriples:
    heads, relations, tails = map(strings, zip(*demo_facts()[0], strict=True))
    note = f"demo: {len(heads):,} generated facts about made-up families."
    return LabelledTriples(heads, relations, tails, (note,), "demo, row {}".format)


def demo_facts() -> tuple[list[Fact], list[Fact]]:
    """The facts that the demo graph states, and the true ones that it leaves out."""
    random = np.random.RandomState(0)  # NumPy never changes this generator's stream.
    places: list[Fact] = []
    people: list[Fact] = []
    for country, cities in _CITIES.items():
        places.append((country, "has language", _LANGUAGES[country]))
        for city in cities:
            places.append((city, "city in", country))
            for firm, trade in _TRADES.items():
                places.append((f"{city} {firm}", "based in", city))
                places.append((f"{city} {firm}", "hires", trade))
        for number, surname in enumerate(_SURNAMES[country].split()):
            people += _family(surname, cities[number % 2], country, random)
    hidden = random.rand(len(people)) < _LEFT_OUT
    left_out = {EXAMPLE, *itertools.compress(people, hidden)}
    return [fact for fact in places + people if fact not in left_out], sorted(left_out)


def _family(
    surname: str, city: str, country: str, random: np.random.RandomState
) -> list[Fact]:
    names = _GIVEN_NAMES.split()
    if surname != "Martin":  # The example's family keeps the first names.
        random.shuffle(names)
    members = [f"{name} {surname}" for name in names[: random.randint(5, 8)]]
    parents, children = members[:2], members[2:]
    hobby = str(random.choice(_HOBBIES.split()))

    facts = [(a, "married to", b) for a, b in itertools.permutations(parents)]
    facts += [(a, "sibling of", b) for a, b in itertools.permutations(children, 2)]
    for parent, child in itertools.product(parents, children):
        facts += [(parent, "parent of", child), (child, "child of", parent)]
    for person in members:
        firm = str(random.choice(list(_TRADES)))
        facts += [
            (person, "lives in", city),
            (person, "citizen of", country),
            (person, "speaks", _LANGUAGES[country]),
            (person, "works at", f"{city} {firm}"),
            (person, "works as", _TRADES[firm]),
            (person, "enjoys", hobby),
        ]
    return facts
