"""Names that indicate a secret: the shared word list, and the rules for environment variables."""

import re

# Words that mark the name of a secret: each stem, with a pattern for its optional suffixes.
SECRET_NAME_WORDS = {
    "pass": "(?:word|wd|phrase)?",
    "pwd": "",
    "secret": "",
    "token": "",
    "key": "",
    "credential": "s?",
    "auth": "",
}
# A match here can deny a call, so each word has its own boundaries: PWD and KEY alone are harmless.
_SECRET_VARIABLE_PATTERN = re.compile(
    r"TOKEN(?!S|IZ)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE|AUTH)KEY"
    r"|CONNECTION_?STRING|CONN_STR"
    r"|._KEYS?(_|$)|(^|_)(PASS|AUTH|PAT|DSN|JWT|BEARER|COOKIE|CREDS|WEBHOOK)(_|$)|._PWD$"
    r"|(DATABASE|DB|POSTGRES(QL)?|PG|MYSQL|MONGO(DB)?|REDIS|AMQP|RABBITMQ|BROKER)_?UR[LI]"
)
# Variables that hold the location or the settings of a secret, not its value.
_SECRET_METADATA_PATTERN = re.compile(
    r"_(PATH|FILE|DIR|SOCK|NAME|HOST|PORT|USER(NAME)?|TYPE|MODE|METHOD|ENABLED|DISABLED|REQUIRED"
    r"|HELPER|STORE|ARN|PROVIDER"
    r"|DOMAIN|TTL|EXPIRY|EXPIRATION|TIMEOUT|LIMIT|COUNT|LENGTH|SIZE|BUDGET|PREFIX|ENDPOINT)$"
    r"|PUBLIC|PUBLISHABLE|^GOOGLE_APPLICATION_CREDENTIALS$"
    r"|^(GPG|CACHE|SORT|PRIMARY|PARTITION|S3|OBJECT|ISSUE|PROJECT)_KEY$"
    r"|(AUTH|TOKEN)_URL$|^(SKIP|NO|USE|ENABLE|DISABLE|MAX)_"
)
# A filter on the environment that matches one of these names may print a secret.
_COMMON_SECRET_VARIABLES = """
API_KEY API_TOKEN ACCESS_TOKEN AUTH_TOKEN SECRET_KEY CLIENT_SECRET PRIVATE_KEY JWT_SECRET
SESSION_SECRET PASSWORD AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN
AZURE_CLIENT_SECRET GOOGLE_API_KEY GEMINI_API_KEY ANTHROPIC_API_KEY OPENAI_API_KEY HF_TOKEN
GITHUB_TOKEN GH_TOKEN GITLAB_TOKEN NPM_TOKEN PYPI_TOKEN VAULT_TOKEN DATABASE_URL DB_PASSWORD
PGPASSWORD POSTGRES_PASSWORD MYSQL_PASSWORD REDIS_URL MONGODB_URI SMTP_PASSWORD STRIPE_SECRET_KEY
SLACK_BOT_TOKEN SENTRY_AUTH_TOKEN TWILIO_AUTH_TOKEN SENDGRID_API_KEY CLOUDFLARE_API_TOKEN
VERCEL_TOKEN SUPABASE_SERVICE_ROLE_KEY
"""
_MAX_PATTERN_LENGTH = 2000
_MAX_WILDCARDS_PER_BRANCH = 4
_NESTED_QUANTIFIER_PATTERN = re.compile(r"[*+}|][^()]*\)+[*+{]")


def build_secret_word_pattern(*extra_words: str) -> str:
    """Return a non-capturing regex group that matches SECRET_NAME_WORDS or `extra_words`."""
    words = [stem + suffixes for stem, suffixes in SECRET_NAME_WORDS.items()]
    return f"(?:{'|'.join([*words, *extra_words])})"


def is_secret_name(name: str) -> bool:
    """Return whether the environment variable `name` is likely to hold a credential."""
    name = name.upper()
    return (
        _SECRET_VARIABLE_PATTERN.search(name) is not None
        and _SECRET_METADATA_PATTERN.search(name) is None
    )


def may_match_lines(pattern: str, lines: list[str]) -> bool:
    """Return whether the regex `pattern` matches any of `lines`.

    Also return True if `pattern` is invalid, too long, or risks catastrophic backtracking.
    """
    if (
        len(pattern) > _MAX_PATTERN_LENGTH
        or pattern.count(".*") > _MAX_WILDCARDS_PER_BRANCH * (pattern.count("|") + 1)
        or _NESTED_QUANTIFIER_PATTERN.search(pattern)
    ):
        return True
    try:
        return any(map(re.compile(pattern).search, lines))
    except re.error, RecursionError, OverflowError:
        return True


def may_match_secret_name(pattern: str) -> bool:
    """Return whether the regex `pattern`, as a filter on the environment, may select a secret.

    An empty pattern selects every variable.
    """
    identifiers = re.findall(r"\w+", pattern[:_MAX_PATTERN_LENGTH])
    return any(map(is_secret_name, identifiers)) or may_match_lines(
        pattern, [f"{name}=x" for name in _COMMON_SECRET_VARIABLES.split()]
    )
