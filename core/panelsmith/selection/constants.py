"""Every constant of the default method. `benchmarks/transfer.py` and `experts.py` measure a change.

Most lie on a plateau: halving or doubling one moves the scores by less than their noise.
"""

# What a gene says about a pair of types.

VARIANCE_FLOOR = 0.6
"""Times a typical marker's variance, added to every gene's, so that a barely expressed gene cannot
look precise. It stands for the noise that another experiment adds."""
CHANCE = 4.0
"""Squared standard errors taken off a squared difference. Genes are picked from thousands, so small
types would otherwise draw genes, and claims, by luck."""
CORRELATION_SHARE = 0.6
"""The part of the correlations within types that is trusted to hold in another study."""
FACTORS = 30
"""The rank of those correlations. It makes a step of the search independent of the panel's size."""
NEAREST_RIVAL = 0.3
"""A type's lead is measured from this far between the other types' mean and the highest of them."""
MISLABELLED = 0.25
"""Doublets and wrong labels keep a real separation under the inverse of this."""

# The loss and the search.

STEEPNESS = 0.2
"""A pair at distance d costs (1 + STEEPNESS * d**2) ** -2. Unlike a normal tail, this still ranks
genes once the reference's own cells are all told apart."""
MOST_PAIRS = 1_500
"""Beyond this many, the search follows each type's nearest pairs and an even spread of the rest."""
CANDIDATES = 2_000
"""The search looks at this many genes at a time, those that do most for some type."""
CORE_PER_TYPE, SMALLEST_CORE = 1.5, 15
"""By default this many genes serve separation alone. More hardly help in another study."""

# What is known. The product of these is a gene's prior, which multiplies its marker score.

KNOWN_PRIOR = (5.0, 15.0)
"""For a known marker, and a defining one: others have seen it work, and a reader knows it."""
PREFERRED_PRIOR = 75.0
"""For a gene that the user prefers, or that the assay uses routinely."""
PAPERS_POWER = 0.2
"""Of the number of papers on the gene: among equals, the better studied goes first."""
CONFIRMING_LEVEL = 0.15
"""A known marker counts where its level, times its companions', is this share of the most."""
PRIOR_POWERS = (0.1, 0.35)
"""Of the prior, multiplying a gene's gaps before c is reached, to break near ties, and after."""

# Specific genes.

BREADTH_POWER = 4.0
"""Once c is reached, a gene counts by this power of the share of cells that lack it."""
EXCLUSIVITY_POWER = 2.0
"""A marker's score falls with this power of its cosine to a gene of that type or lineage alone."""
MARKER_SHARE = 0.6
"""The quota: this share of the places after the core goes to markers of types and lineages."""
SECOND_MARKER_POWERS = (2, 4)
"""Of 1 + a node's markers so far, dividing its claim: in an imager, and by eye, where a second
marker of one class would take the place of another class's first."""
WEAKEST_MARKER = 0.3
"""A gene with a lower marker score, what is known included, gets no place of the quota."""
MARKERS_JUSTIFIED = 10
"""More markers than this for one type or lineage tell a reader nothing new."""
CLEAR_GAP = 0.4
"""A clear marker is detected in this much more of a type's cells than of any other type's."""
BRIGHT_FOLD = 6.0
"""Or it is this many times higher: a very bright gene, such as INS, spills into every cell."""
FEWEST_MARKED_CELLS = 4
"""A gene that fewer cells of a type or lineage show is no marker of it."""
TINY_TYPE = 10
"""Nothing is claimed to mark a type of fewer cells, and a type of this many has half a say."""
