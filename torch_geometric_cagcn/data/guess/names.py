"""The usual names of columns and of event kinds."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

_NOT_IDS = "postcode", "postno", "postnumber", "stock"
# These may name where or how something was bought, rather than the item.
VAGUE = r"(business|venue|place|location|post|content|listing|offer|stock$)"
_ITEM_NAME = r"(lineitem|item|product|prod|article|movie|book|track)(name|title|sku)$"


def _ids(stems: str) -> dict[str, str]:
    """Every spelling of an id's name, with the thing that it identifies."""
    endings = "id", "ids", "idx", "key", "uuid", "no", "nr", "number", "code", ""
    names = {stem + end: stem for stem in stems.split() for end in endings}
    return {name: stem for name, stem in names.items() if name not in _NOT_IDS}


def _each(names: str) -> list[dict[str, str]]:
    return [{name: name} for name in names.split()]


# A name counts only if the file has none from an earlier group. Two names from one
# group conflict, unless they belong to the same thing, as `user` and `user_id` do.
USUAL_NAMES: dict[str, list[dict[str, str]]] = {
    "user": [
        _ids(
            "user customer cust client member visitor reviewer buyer shopper account "
            "person player reader listener viewer subscriber student learner"
        )
        | {"uid": "user", "users": "user"},
        _ids("username customername email customeremail login profile"),
        _ids("session usersession playlist"),
        _ids("u source src from"),
    ],
    "item": [
        _ids(
            "item product prod movie film book song track artist album article video "
            "game app anime business venue place location poi recipe news post content "
            "course listing offer stock sku asin isbn"
        )
        | {"iid": "item", "items": "item"},
        _ids("parentasin lineitemsku variant"),
        _ids(
            "itemname productname title movietitle booktitle trackname artistname "
            "lineitemname page url"
        ),
        _ids("i target dst destination to"),
        _ids("prodname recommendeditems recommendations recommendation recs itemlist"),
    ],
    "time": _each(
        "timestamp ts datetime eventtime eventtimestamp unixreviewtime unixtime "
        "createdat created orderdate invoicedate purchasedate eventdate "
        "transactiondate reviewdate ratedat tdat date time"
    ),
    "rank": _each("rank ranking position pos"),
    "score": _each(
        "score scores prediction pred predictedrating predictedscore est estimate "
        "relevance probability rating"
    ),
    "title": _each(
        "title movietitle booktitle itemname productname name description prodname "
        "itemtitle producttitle articlename moviename trackname"
    ),
    "category": _each(
        "category categoryname categories genre genres productgroupname producttype "
        "department type categoryid"
    ),
    "key": _each("id"),  # In a file of items.
}


# The other roles are found by the words in a name; see `mentions`.
WORDS = {
    "rating": r"\b(book|movie|star|user)?ratings?\b|\bstars?\b|^overall$|review score"
    r"|\b(bewertung|sterne|valoracion|calificacion|puntuacion|avaliacao|valutazione"
    r"|beoordeling|ocena|оценка|рейтинг)\b|评分|評分|評価|평점|별점",
    "quantity": r"\b(quantity|qty|units|quantite|qte|menge|anzahl|cantidad|quantidade"
    r"|quantita|aantal|antal|ilosc|количество)\b|数量|數量|個数|수량"
    r"|^((n|num|total|is) )?(count|plays|clicks?|clicked|views)$"
    r"|^(play|listen|purchase|view|click|watch) ?count$",
    "amount": r"\b(amount|total|price|sales|duration|seconds|minutes|hours|times)\b",
    # Ratings or amounts; the values decide.
    "measure": r"^(score|rate|label|weight|vote|note|nota|feedback|thumbs?( up)?)$"
    r"|^(is )?(liked?|recommended)$|^(my|user) (score|vote)$|^voted up$",
    "event": r"^(event|action|behaviou?r)$|\b(event|action|behaviou?r|interaction"
    r"|feedback|transaction|txn|activity) ?(type|name|kind)\b",
    "order": r"^(order|invoice|basket|receipt|transaction|txn|bestell|auftrags?)"
    r" ?(id|no|nr|num|number|nummer|code|key)$|^(order|invoice|basket)$"
    r"|订单号|注文番号",
    # Feedback that no role can hold.
    "flag": r"\b(returned|refunded|cancell?ed|disliked?)\b|^((is|has|was) )?(returns?"
    r"|refunds?|cancel|purchased?|bought|conversion|converted)( (flag|qty|quantity))?$",
    # With one of these, a column is not the row's own feedback.
    "summary": r"\b(avg|average|mean|median|min|max|predicted|stock|inventory|hand"
    r"|available|left|remaining|per|price|id|date|time|rate \w+|(rating|star)s? count"
    r"|(n|num|number of|total) ratings)\b",
    "available": r"^(is )?(available|availability|in stock|instock|active|for sale)$",
    "status": r"\b(status|state)$",
    "code": r"\b(id|ids|code)$",
    # Kinds of event.
    "refund": r"^((order|item|product|purchase|sales?) ?)?(refund|return|cancell?)"
    r"(s|ed|ation)?( ?(order|item))?$|^(charge ?back|credit note|retoure|storno"
    r"|devolucion|возврат)$|退[货款]|返[品金]|반품|환불",
    "dislike": r"^((dis|un) ?like[ds]?|thumbs? ?down|down ?voted?|not ?interested)$",
    "purchase": r"^((complete|completed|place|product|item) )?(purchased?|buy|bought"
    r"|order(ed)?|sales?|sold|transaction|paid|payment|booking)( (completed?|placed))?$"
    r"|^(kauf|achat|compra|покупка)$|^(购买|購入|구매)$",
    "order state": r"^(completed?|confirmed|approved|pending|processing|invoiced"
    r"|shipped|dispatched|delivered|fulfilled)$",
    "other event": r"^(page ?)?(view(ed)?|click(ed)?|(add ?to ?)?cart)$"
    r"|^(wishlist|liked?)$",
}


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """In lower case, with one space between words, and without Latin accents."""
    name = re.sub(r":(token|float)(_seq)?$|\(.*\)$", "", name)
    name = without_accents(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return re.sub(r"[\W_]+", " ", name.casefold()).strip()


def without_accents(text: str) -> str:
    """Removes them from Latin letters only; in other scripts they make new letters."""
    text = unicodedata.normalize("NFKD", text)
    text = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", text)
    return unicodedata.normalize("NFC", text)


def mentions(topic: str, name: str) -> bool:
    """Whether a name, or the last part of a nested key, matches ``WORDS[topic]``."""
    parts = {name, name.rpartition(".")[2]}
    return any(re.search(WORDS[topic], words(part)) for part in parts)


def is_negative_event(kind: str) -> bool:
    return mentions("refund", kind) or mentions("dislike", kind)


def is_purchase_event(kind: str) -> bool:
    """A purchase, or a later state of its order, such as ``shipped``."""
    return mentions("purchase", kind) or mentions("order state", kind)


def guess_browse_events(
    kinds: Sequence[str], negative: Sequence[str]
) -> tuple[str, ...]:
    """The commonest kind that is not negative, unless it is named as a purchase."""
    others = [kind for kind in kinds if name_key(kind) not in map(name_key, negative)]
    return tuple(kind for kind in others[:1] if not is_purchase_event(kind))


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Without case, punctuation, RecBole's ``:token`` type or a remark in brackets."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r":(token|float)(_seq)?$|\(.*\)$|[\W_]", "", name)


def is_usual(role: str, name: str) -> bool:
    return bool(usual_columns(role, [name]))


def usual_columns(role: str, header: list[str]) -> list[int]:
    """The positions of the columns whose names suit ``role`` best."""
    whole = [name_key(name) for name in header]
    nested = [name_key(n.rpartition(".")[2]) for n in header]  # As `input.userId`.
    endings = [  # As `order_customer_id`.
        "".join(words(name).split()[-2:]) if mentions("code", name) else ""
        for name in header
    ]
    for names, group in product((whole, nested, endings), USUAL_NAMES[role]):
        if found := [position for position, name in enumerate(names) if name in group]:
            specific = {group[names[p]] for p in found if names[p] != group[names[p]]}
            found = [p for p in found if names[p] not in specific]
            if role == "item" and re.match(VAGUE, names[found[0]]):
                found += [p for p, n in enumerate(names) if re.match(_ITEM_NAME, n)]
            return found
    return []
