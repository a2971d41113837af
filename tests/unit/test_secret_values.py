"""Telling a secret from a setting, in a variable and in a tool's file."""

import pytest

from kanban.sandbox.redaction import without_secrets
from kanban.sandbox.variables import withheld

SECRETS = """GH_TOKEN TF_TOKEN_app_terraform_io npm_config__authToken AWS_SECRET_ACCESS_KEY
AWS_ACCESS_KEY_ID OPENAI_API_KEY WORK_KEY PGPASSWORD MYSQL_PWD DB_PASS SECRET_KEY_BASE GITHUB_PAT
SLACK_WEBHOOK_URL COMPOSER_AUTH BUNDLE_GEMS__EXAMPLE__COM"""
SETTINGS = """TOKENIZERS_PARALLELISM MAX_TOKENS PWD OLDPWD SSH_AUTH_SOCK SSH_ASKPASS
GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 PYTHON_KEYRING_BACKEND KANBAN_PARAM_KEY BUNDLE_BUILD__PG"""


def test_secrets_are_known_by_their_names():
    env = dict.fromkeys([*SECRETS.split(), *SETTINGS.split()], "value")
    env |= {"PASSWORD_STORE_DIR": "/", "TOKEN_LIMIT": "4096", "USE_AUTH": "false"}
    assert withheld(env, has_network=True) == dict.fromkeys(SECRETS.split())


@pytest.mark.parametrize(
    ("url", "left"),
    [
        ("postgres://me:p@ss@db.example.com:5432/a", "postgres://db.example.com:5432/a"),
        ("redis://:pass@cache", "redis://cache"),
        ("https://a:b@one/x https://c:d@two/y", "https://one/x https://two/y"),
        (f"https://{'a' * 30}@example.com/r", "https://example.com/r"),
        ("https://a:b@localhost.example.com", "https://localhost.example.com"),
        ("postgres://me:p@ss@localhost:5432/a", None),
        ("amqp://me:pass@127.0.0.1", None),
        ("ssh://git@example.com:22/r", None),
        ("https://example.com:8080/@scope", None),
    ],
)
def test_a_url_loses_its_password_unless_it_is_for_this_machine(url, left):
    assert withheld({"URL": url}, has_network=True) == ({"URL": left} if left else {})


def test_a_proxy_keeps_its_password_where_there_is_a_network():
    env = {"https_proxy": "http://me:pass@proxy:3128"}
    assert withheld(env, has_network=True) == {}
    assert withheld(env, has_network=False) == {"https_proxy": "http://proxy:3128"}


@pytest.mark.parametrize(
    "text",
    [
        "@secretlint:registry=https://host/\n//host:8080/:_authToken=«a==»\nalways-auth=true\n",
        "_auth = «a»\n//host/:_password=«a»\n//other/:_authToken=${NPM_TOKEN}\n",
        '"//host/:_authToken" "«a»"\n',
        'npmScopes:\n  a:\n    npmAuthToken: «a»\n    npmAuthIdent: "«a:b»"\n    npmAlwaysAuth: true',
        "[global]\nindex-url = https://«me:a@»host/simple\nproxy = http://me:a@proxy\n",
        '[install.scopes]\na = { token = "«a»", url = "https://host" }\n',
        "mavenUser=me\nmavenPassword=«a»\nsigning.key=«a»\nsystemProp.http.proxyPassword=a\n",
        "<server><password>«a»</password></server><server><password>${env.A}</password></server>",
        "<httpHeaders><name>Private-Token</name>\n<value>«a»</value></httpHeaders><value>b</value>",
        "<proxies><proxy><password>a</password></proxy></proxies>",
        '<add key="ClearTextPassword" value="«a»" />',
        'BUNDLE_GEMS__EXAMPLE__COM: "«me:a»"\nBUNDLE_BUILD__PG: "--flag"\n',
        '[url "https://«me:a@»host/"]\n[http]\nextraheader = «AUTHORIZATION: basic a»\n',
        "[credential]\nhelper = store\n[user]\nsigningkey = ABCDEF\n",
    ],
)
def test_a_file_loses_only_what_is_marked(text):
    parts = text.replace("»", "«").split("«")
    assert without_secrets("".join(parts), keeps_proxies=True) == "".join(parts[::2])
