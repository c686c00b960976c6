"""Texts of several kinds for a model to read. Imported by the scripts beside it."""

# Each is long enough for this many tokens with any of the tokenizers.
TOKENS = 144

PROSE = """\
The ferry left at six, before the shops had opened, and only a few people stood on the deck. Anna \
had not been back to the island for eleven years. She remembered a white house at the end of the \
road, a garden full of apple trees, and a dog that barked at every bicycle. Her aunt had written \
that the roof was leaking and that somebody would have to decide what to do about it. As the boat \
came round the point, the wind dropped and the water turned from grey to green. A man in a yellow \
coat was waiting on the pier with a rope in his hands. "You must be the niece," he said. "She told \
me to look for someone with too much luggage." Anna laughed, picked up her bags and followed him \
to the car, which smelled of fish and wet wool.
"""

CODE = '''\
def merge_intervals(intervals: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return sorted intervals that cover the same points and do not overlap."""
    merged = []
    for start, end in sorted(intervals):
        if start > end:
            raise ValueError(f"bad interval: {start} > {end}")
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


assert merge_intervals([(8, 10), (1, 3), (2, 6)]) == [(1, 6), (8, 10)]
'''

GERMAN = """\
Am Samstag bleibt die Brücke über den Kanal für Autos gesperrt, weil Arbeiter das Geländer \
erneuern. Fußgänger und Radfahrer dürfen sie weiterhin benutzen. Die Busse der Linien 4 und 12 \
fahren einen Umweg über den Bahnhof und brauchen deshalb etwa zehn Minuten länger. Wer zum \
Wochenmarkt möchte, sollte den Wagen am Schwimmbad abstellen, wo das Parken an diesem Tag nichts \
kostet. Die Stadt bittet alle Anwohner um Geduld und hofft, dass die Arbeiten bis zum Abend \
beendet sind.
"""

TEXTS = {"prose": PROSE, "code": CODE, "German": GERMAN}
