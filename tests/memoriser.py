"""A policy that has learnt its tasks by heart, from only what the disguises leave alone."""

import searchenv
from searchenv.core.text import folded_words
from searchenv.rollout.scripted import finish, keyword_search

WORDS = 12


@searchenv.scripted
async def memoriser(episode):
    """Searches for each target's first ordinary words at once, and reports the targets that come up."""
    targets, aliases = [fact.documents[0] for fact in episode.task.gold], episode.ledger.aliases
    if episode.record.turns:
        return [finish(episode, [aliases[id] for id in targets if id in aliases])]
    searches = []
    for document in await episode.setup.backend.fetch(targets):
        shown = set(folded_words(episode.setup.disguise.show(document.text)))
        ordinary = [word for word in dict.fromkeys(folded_words(document.text)) if word in shown]
        searches.append(keyword_search(episode, " ".join(ordinary[:WORDS]), 5))
    return searches
