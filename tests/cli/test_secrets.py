"""Passwords and tokens on a command line are not recorded, and not shown from older recordings."""

import os
import random
import re
import shlex
import sys
from pathlib import Path

import pytest
from handmade import File
from helpers import MS, compiled, perfzone, run, script

import perfzone as pz
from perfzone import _marks

# Each line is a command as a shell would split it, with the secrets between « and ».
COMMANDS = r"""
app --password «hunter2» --verbose
app --password=«hunter2» --port 5432
app --password '«two words»' x
app '--db-password=«two words»' x
app --token «123456» --api-key «abc» --client_secret «/9j+Q» --accessToken «abc»
app -password «abc» -Dspring.datasource.password=«abc» db.password=«abc» +trainer.api_key=«abc»
app --passphrase «-starts-with-a-dash» --pass «swordfish» --key «swordfish» --auth «me:swordfish»
app --wandb-key «0a1b2c3d4e» --hf-token «abc» --password2 «abc» --db-pass «abc»
env PGPASSWORD=«abc» AWS_SECRET_ACCESS_KEY=«a/b+c» GITHUB_TOKEN=«abc» OPENAI_KEY=«abcdef» app
env SECRET_KEY_BASE=«abc» DB_PASSWORD_PROD=«swordfish» MYSQL_PWD=«abc» HOME=/root app
docker run --env=API_TOKEN=«abc» -e REDIS_PASS=«abc» image
app postgres://me:«s3cret»@db:5432/shop redis://:«s3cret»@cache/0
app '--url=amqp://me:«p@ss/w#rd»@queue/vhost'
app mongodb://a:«one»@h1,mongodb://b:«two»@h2/db
app postgres://me@example.com:«s3cret»@db/shop
app https://«0123456789abcdef0123»@git.example.com/repo.git
app 'me:«s3cret»@tcp(db:3306)/shop'
app 'https://example.com/v1?user=me&access_token=«abc»&page=2'
app 'https://example.com/blob?sv=2022&sig=«Zm9v1%2Bbar»' 'https://example.com/?key=«abcdefgh»'
app 'jdbc:sqlserver://db;user=me;password=«two words»;encrypt=true'
app 'host=db password=«s3cret» dbname=shop'
app -H 'Authorization: «Bearer abc.def»' -H 'X-Api-Key:«abc»' -H 'Accept: text/html'
app '--header=Cookie: «session=abc; theme=dark»'
app '{"user": "me", "password": "«a \" b»", "token":«1234»,"retries": 3}'
app https://hooks.slack.com/services/«T0/B0/abc»
app «ghp_0123456789abcdefghij» «sk-proj-0123456789abcdefghij» «AKIA0123456789ABCDEF»
app «eyJhbGciOiJIUzI1NiJ9.e30.c2ln»
app '-----BEGIN RSA PRIVATE KEY-----« MIIB+abc »-----END RSA PRIVATE KEY-----'
aws configure set aws_secret_access_key «wJalr1XUtnFEMI»
/usr/bin/mysql -h db -p«s3cret» shop
sshpass -p «s3cret» ssh -p 22 host
redis-cli -h cache -a «s3cret» ping
curl -u me:«s3cret» --user=me:«s3cret» example.com
python load.py -u root -p«s3cret»
python load.py --user root -p «s3cret»
sh -c 'TOKEN=«abc» python app.py --password «abc»; echo done'
bash -lc 'export API_KEY="«two words»" && app --secret "«two words»" --fast'
sh -c 'curl -H "Authorization: «Basic bWU6cHc=»" example.com | mysql -p"«two words»" shop'
sh -c 'app --password «two\ words» --fast'
sh -c "app --password '«it'\''s»' --fast"
sh -c 'app "{\"password\": \"«two words»\"}" --fast'
python -c 'connect(user="me", password="«two words»", port=1)'
python -c 'os.environ["API_TOKEN"] = b"«two words»"; main()'
python -c 'run(["app", "--token", "«abc»", "--fast"])'
python -c 'connect("postgres://me:«s3cret»@db/shop")'
psql -c "ALTER USER me PASSWORD '«abc»'" -c "CREATE USER me IDENTIFIED BY '«abc»'"
app --max-tokens 100 --key-column id --tokenizer gpt2 --token-budget 100 --tokens 4096
app --password-file /run/secrets/db --token-env MY_TOKEN --key ./server.key --secret-name db1234
app --no-password input.csv --password --verbose --use-auth-token true --token
app --eos-token '</s>' --sort-key column1 --image-key pixels --key id --pass 2 --passes 300
app --author smith --keyword hunter2 --monkey business1 --bypass cache01 --compass north1
app http://example.com:8080/a@b ssh://git@example.com:22/repo git@example.com:me/repo.git
app http://[::1]:80/a@b image:1.2@sha256:0123abcd mailto:me@example.com
app --zone app.auth:login token:parse secrets:main
app sk-learn-experiment-number-2 hf_hub_download_everything 0123456789abcdef0123456789abcdef
python -u train.py -p config.yaml
python -m token input1.py
python -c 'print(sorted(words, key=len), max(rows, key=lambda row: row[0]), token == end)'
mysql -u root -p shop
mysql -p shop
app -u me -p 5432 -profile
docker run -u 1000:1000 -p 80:80 image
env PWD=/home/me TOKENIZERS_PARALLELISM=false MAX_TOKENS=100 app
"""


def masked(arguments):
    command = b"".join(os.fsencode(argument) + b"\0" for argument in arguments)
    return os.fsdecode(_marks.mask_command(command)).split("\0")[:-1]


@pytest.mark.parametrize("line", COMMANDS.strip().splitlines())
def test_the_secrets_are_masked_and_nothing_else_is(line):
    marked = shlex.split(line)
    plain = [re.sub("[«»]", "", argument) for argument in marked]
    expected = [re.sub("«.*?»", "***", argument) for argument in marked]
    assert masked(plain) == expected
    assert masked(expected) == expected


def test_a_command_that_was_cut_short_gives_no_part_of_a_secret_away():
    command = b"app\0postgres://me:QQQQ@db\0--token\0QQQQ\0-c\0f(password='QQ QQ')\0"
    for size in range(len(command)):
        assert b"Q" not in _marks.mask_command(command[:size])


PIECES = [*"\0 \n\"'\\=:@/?&;,-p", "--token", "password", "://", "-u", "-c", "mysql", "Bearer", "é"]


def test_any_command_keeps_its_number_of_arguments():
    generator = random.Random(1)
    for _ in range(5000):
        command = "".join(generator.choices(PIECES, k=generator.randrange(30))).encode()
        assert _marks.mask_command(command).count(0) == command.count(0)


ARGUMENTS = ["--password", "hunter2", "db://me:hunter2@x", "--max-tokens", "100"]
SHOWN = ["--password", "***", "db://me:***@x", "--max-tokens", "100"]


def command_in(recording):
    (process,) = pz.load(recording).report().as_dict()["processes"]
    return list(process["command"])


@pytest.mark.parametrize("language", ["Python", "C"])
def test_a_secret_is_not_written_but_the_program_gets_it(language):
    if language == "Python":
        program = [sys.executable, script("with pz.zone('x'): print(sys.argv[2])")]
    else:
        source = """
            #include <perfzone.h>
            #include <stdio.h>
            int main(int count, char **words) { PZ_ZONE("x"); return puts(words[2]) < 0 * count; }
        """
        program = [compiled(source)]
    assert run([*program, *ARGUMENTS], env={"PERFZONE_OUTPUT": "rec"}).stdout == "hunter2\n"
    assert not any(b"hunter2" in file.read_bytes() for file in Path("rec").glob("*.*"))
    assert command_in("rec") == [*program, *SHOWN]


def test_a_secret_does_not_name_the_directory():
    source = "password='hunter2'; import perfzone as pz\nwith pz.zone('x'): pass"
    perfzone("run", "--", sys.executable, "-c", source)
    (directory,) = os.listdir()
    assert "hunter2" not in directory


@pytest.mark.parametrize(
    "command",
    [
        "report --format json",
        "report --format html",
        "export --format trace",
        "export --format perfetto",
        "export --format speedscope",
    ],
)
def test_no_output_shows_the_secret_of_an_older_recording(command):
    file = File()
    file.thread(0).call("x", MS, 2 * MS)
    file.properties = ["command=" + "\0".join(["app", *ARGUMENTS, ""])]
    file.write("rec/1.pzr")
    assert b"hunter2" in Path("rec/1.pzr").read_bytes()
    perfzone(*command.split(), "-o", "out", "rec")
    assert b"hunter2" not in Path("out").read_bytes()
    assert b"--password" in Path("out").read_bytes()
    assert command_in("rec") == ["app", *SHOWN]
