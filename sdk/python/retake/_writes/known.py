"""The libraries whose own variables hold nothing that a program depends on between calls.

Any other library is compared before and after a call, or else counts as changed. So a name that is
missing here only makes a tool run again, and a wrong one gives a wrong fork.
"""

from __future__ import annotations

import functools
import re
import sys

from . import objects


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Nothing in their objects counts.
OBSERVERS = _names(
    """logging agentops braintrust colorama ddtrace langfuse langsmith logfire loguru openinference
    opentelemetry posthog prometheus_client retake rich sentry_sdk structlog tqdm weave"""
)
# A server keeps their state. In their clients only cookies, headers and the program's own
# assignments count.
CLIENTS = _names(
    """aiohttp anyio h11 h2 httpcore httpcore2 httpx httpx2 requests sniffio urllib3 uvloop
    anthropic cohere google groq litellm mcp mistralai ollama openai together
    aioboto3 aiobotocore azure boto3 botocore googleapiclient grpc s3transfer
    aiomysql asyncpg bson cassandra clickhouse_connect elastic_transport elasticsearch kafka motor
    mysql MySQLdb neo4j opensearchpy oracledb pg8000 pgvector pika psycopg psycopg2 psycopg_binary
    psycopg_c psycopg_pool pymongo pymssql pymysql pyodbc redis snowflake sqlalchemy sqlmodel
    valkey"""
)
# Their objects keep data in C, and can change it there.
WITH_NATIVE_DATA = _names("lxml PIL polars")
# Their objects are compared.
_OTHERS = _names(
    """agents crewai langchain langchain_anthropic langchain_core langchain_openai
    langchain_text_splitters langgraph pydantic_ai pydantic_graph smolagents
    fastapi flask starlette werkzeug
    annotated_types attr attrs jsonschema pydantic pydantic_core pydantic_settings typing_extensions
    typing_inspection
    numpy pandas pyarrow scipy
    backoff bs4 certifi charset_normalizer dateutil dotenv frozenlist idna jinja2 jiter markdown
    markupsafe msgpack multidict orjson packaging propcache pypdf pytz regex six soupsieve tabulate
    tenacity tiktoken tomli tzdata ujson wrapt yaml yarl"""
)
_ALL = OBSERVERS | CLIENTS | WITH_NATIVE_DATA | _OTHERS

# These parts of the standard library keep state in C.
STANDARD_AND_NATIVE = _names("_ctypes _curses _tkinter ctypes curses readline tkinter turtle")
# Its other objects that can be closed, such as a cursor or an archive, are data.
STANDARD_PLUMBING = _names(
    """_io _multiprocessing _socket _ssl _thread asyncio concurrent contextlib ftplib http imaplib
    io multiprocessing poplib select selectors smtplib socket socketserver ssl subprocess tempfile
    threading urllib xmlrpc"""
)
# Even a known library has settings for the whole process, and these functions change them.
_SETTER = re.compile(
    r"(set|reset|install|(un)?register)_(?!event_loop$)\w+|(un)?register|add_type|alarm|putenv"
    r"|set(context|defaulttimeout|err|itimer|locale|recursionlimit|rlimit)|signal|tzset|umask"
    r"|field_size_limit"
)


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_known(package: str) -> bool:
    # Each release of Cython has a module of its own for its functions' class.
    return package in _ALL or package.startswith("_cython_") or is_standard(package)


@functools.lru_cache(maxsize=4096)
def is_standard(package: str) -> bool:
    if package in STANDARD_AND_NATIVE:
        return False
    if package in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(package), "__dict__", {}).get("__file__")
    if not file:
        return package in getattr(sys, "stdlib_module_names", ())
    return objects.is_standard_file(str(file))


def is_setter(package: str, name: str) -> bool:
    return package not in OBSERVERS and bool(_SETTER.fullmatch(name))
