"""Classifies Redis commands and MongoDB methods as reads or writes."""

import re
from collections.abc import Sequence

_REDIS_READ_PATTERN = re.compile(
    r"""m?get|getrange|getbit|substr|strlen|lcs|exists|type|p?ttl|p?expiretime|keys
    |[hsz]?scan(_?iter(ator)?)?|randomkey
    |dump|dbsize|info|ping|echo|time|lastsave|role|lolwut|monitor|select
    |auth|hello|quit|exit|help|command|pubsub
    |[ps]?(un)?subscribe|multi|exec(ute)?|discard|(un)?watch|readonly|wait|touch
    |bg(save|rewriteaof)|save
    |h(m?get|getall|keys|vals|len|exists|strlen|randfield|p?ttl)|l(range|len|index|pos)
    |s(members|card|m?ismember|randmember|diff|inter|intercard|union)
    |z(card|count|lexcount|m?score|(rev)?rank|(rev)?range(byscore|bylex)?
      |randmember|diff|inter|union)
    |x(len|(rev)?range|read|info|pending)|bit(count|pos)|pfcount|geo(pos|dist|hash|search)
    |\w+_ro|object|memory|latency
    |json\.(m?get|type|objkeys|objlen|arrlen|strlen)|ft\.(search|info|_list|aggregate|explain)
    |ts\.(m?get|m?range|info)
    |close|connect|disconnect|on|then|catch|pipeline|decode|items|config_get|client_list""",
    re.VERBOSE | re.IGNORECASE,
)
_REDIS_GROUPS = {"config", "client", "cluster", "acl", "slowlog", "script", "function", "module"}
_REDIS_GROUP_READ_PATTERN = re.compile(
    r"get\w*|list|info|id|len|help|nodes|slots|shards|keyslot|whoami|users|cat|exists|stats"
)
_MONGO_WRITE_PATTERN = re.compile(
    r"(insert|update|delete|create|upsert)(one|many)?|replaceone|remove|save"
    r"|findandmodify|findoneand\w+|drop\w*"
    r"|bulk(write|create|update)|(get|update)orcreate"
    r"|create(index|indexes|collection|view|user|role)|rename(collection)?"
    r"|shutdown(server)?|(grant|revoke)\w+"
)


def is_redis_write(argv: Sequence[str]) -> bool:
    """Return whether the Redis command `argv` writes; an unrecognized command counts as a write."""
    if argv[0].lower() in _REDIS_GROUPS:
        return len(argv) > 1 and not _REDIS_GROUP_READ_PATTERN.fullmatch(argv[1].lower())
    return not _REDIS_READ_PATTERN.fullmatch(argv[0])


def is_mongo_write(method: str) -> bool:
    return _MONGO_WRITE_PATTERN.fullmatch(method.lower().replace("_", "")) is not None
