#!/usr/bin/env bash
# Usage: make.sh BINARY FOLDER
# Gives BINARY the same history on the memory store and on Redis, and keeps what it stored in FOLDER.
# It needs Debian's curl, jq, libfaketime, python3-aiosmtpd and redis-server.
set -euo pipefail
binary=$(realpath "$1")
mkdir "$2"
fixtures=$(realpath "$2")
policy=$(realpath "$(dirname "$0")/tollgate.toml")
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill -9; disown -a; rm -r "$work"' EXIT

# Nothing that is dated 2090 expires before then. The counters of format 1 must start before 2099.
# Preloading libc keeps Redis from using jemalloc, with which libfaketime hangs.
in_2090=(env LD_PRELOAD="$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) libc.so.6" DONT_FAKE_MONOTONIC=1
  FAKETIME="+$(($(date -ud 2090-01-01 +%s) - $(date +%s)))")
export TOLLGATE_ADMIN_TOKEN=admin-$RANDOM TOLLGATE_SITE_TOKEN=site-$RANDOM SUDO_USER=operator

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
fetch() { curl --silent --noproxy '*' "$@"; }
api() { fetch --fail "$admin/v1/$1" --oauth2-bearer "$TOLLGATE_ADMIN_TOKEN"; }
holds() { api "$1" | jq --exit-status "$2"; }
has_key() { redis-cli -s redis.sock keys "$1" | grep .; }
tollgate() { "$binary" "$@" >/dev/null; }
case_of() { api "cases?account=$1" | jq --raw-output '.cases[0].id'; }
# A range in the path, such as [1-3], makes one request for each number. A fragment is not sent.
from() { fetch "$proxy$2" -H "X-Forwarded-For: $1" "${@:3}" >/dev/null; }
by() { from 192.0.2.1 "$2" -H "X-User: $1" "${@:3}"; }
await() {
  for _ in {1..100}; do
    "$@" >/dev/null 2>&1 && return
    sleep 0.2
  done
  echo "gave up waiting for: $*" >&2
  return 1
}

count() {
  for path in fixed sliding bucket lockout large global site; do from 203.0.113.1 "/$path#[1-2]"; done
  from 2001:db8::1 '/fixed#[1-2]'
  from 203.0.113.1 '/distinct/[1-2]'
  from 203.0.113.1 '/fixed#[1-2]' -X OPTIONS -H 'Origin: https://a.example' -H 'Access-Control-Request-Method: GET'
  for id in 7 "$(printf 'x%.0s' {1..70})"; do
    by 'zoë b' "/parts/$id?page=3#[1-2]" -H 'X-Team: blue' --json '{"name": "Zoë"}'
  done
  from 203.0.113.2 '/fixed#[1-2]'
  tollgate usage 203.0.113.2 --reset --reason 'a mistake'
  tollgate usage 203.0.113.3 --limit fixed_week=90/7d --limit fixed_month=50/30d --for 30d --reason 'a launch'
  tollgate usage 203.0.113.3 --remove-limit fixed_week
  fetch --fail -X PUT "$admin/v1/site/tiers" --oauth2-bearer "$TOLLGATE_SITE_TOKEN" \
    --json '{"tiers": {"site": {"limit": 70, "window": 2592000}}}' >/dev/null
}

ban() {
  from 203.0.113.10 '/lockout#[1-5]'
  from 203.0.113.11 '/lockout#[1-6]'
  tollgate ban add 198.51.100.0/24 --for 7d --reason 'scraping'
  tollgate ban add 2001:db8:bad::1 --for 7d --reason 'spam'
  tollgate ban add 203.0.113.12 --for 7d --reason 'a guess'
  tollgate ban remove 203.0.113.12 --reason 'a wrong guess'
}

watch() {
  by walker '/walk/[1-3]'
  by pager '/walk?page=[1-3]'
  by flooder '/volume#[1-3]'
  by thief '/sensitive#[1-3]'
  for user in dismissed suspended reinstated; do by $user '/walk/[1-5]'; done
  by open '/posted/[1-2]'
  await holds cases '.cases | length == 4'
  tollgate case note "$(case_of open)" 'We asked them why.'
  tollgate case dismiss "$(case_of dismissed)" --reason 'a first import'
  tollgate account suspend suspended --reason 'a walk'
  tollgate account suspend reinstated --reason 'a walk'
  tollgate account reinstate reinstated --reason 'they stopped'
}

manage_accounts() {
  by partner '/offers#[1-2]'
  tollgate account set partner --contact dev@example.org --language fr --use 'Nightly sync' --peak 2000
  tollgate account set partner --limit user_week=300/7d --for 30d --reason 'a trial'
  tollgate account set partner --limit user_month=400/30d --reason 'a contract'
  tollgate account set former --limit user_week=300/7d
  tollgate account set former --remove-limit user_week
  tollgate account suspend sent --contact sent@example.org --reason 'abuse'
  await holds accounts/sent '.suspension.mail.state == "sent"'
  # The mail server lacks SMTPUTF8.
  tollgate account suspend rejected --contact 'rejeté@example.org' --reason 'abuse'
  kill "$mail_server"
  tollgate account suspend retrying --contact retrying@example.org --reason 'abuse'
  await holds accounts/retrying '.suspension.mail.state == "retrying"'
}

# Starts the gateway on the store $2, gives it its history, and keeps the API's lists in the folder $1.
serve() {
  mkdir "$fixtures/$1" "$work/$1"
  cd "$work/$1"
  local origin_port mail_port
  origin_port=$(free_port) mail_port=$(free_port)
  proxy=http://127.0.0.1:$(free_port) admin=http://127.0.0.1:$(free_port)
  export TOLLGATE_ADMIN=${admin#http://}
  # It answers a webhook with 501, which leaves the post unfinished.
  python3 -m http.server --bind 127.0.0.1 "$origin_port" &>origin.log &
  origin=$!
  /usr/bin/python3 -m aiosmtpd -n -l "127.0.0.1:$mail_port" &>mail.log &
  mail_server=$!
  await fetch "http://127.0.0.1:$origin_port"
  await fetch "smtp://127.0.0.1:$mail_port"
  SMTP=smtp://127.0.0.1:$mail_port WEBHOOK=http://127.0.0.1:$origin_port "${in_2090[@]}" \
    "$binary" serve "$policy" --store "$2" --state-dir state --workers 1 \
    --listen "${proxy#http://}" --upstream "http://127.0.0.1:$origin_port" 2>gateway.log &
  gateway=$!
  await fetch --fail "$admin/readyz"
  count
  ban
  watch
  manage_accounts
  for list in accounts audit bans cases; do
    api $list | jq --compact-output --arg list $list '(.[$list] // .events)[] | [$list, .]'
  done >"$fixtures/$1/lists.jsonl"
}

serve state memory
kill "$gateway"
wait "$gateway"
cp state/{counters,events.sqlite,watches} "$fixtures/state"

cd "$work"
"${in_2090[@]}" redis-server --port 0 --unixsocket redis.sock --save '' --rdbcompression no >redis.log &
await redis-cli -s redis.sock ping
serve redis "redis+unix://$work/redis.sock"
cd "$work"
# A frozen origin keeps a request in flight, so that the dump holds its lease.
kill -STOP "$origin"
from 203.0.113.1 /concurrent &
await has_key 'rl:concurrent@places:*'
await eval "redis-cli -s redis.sock zrange rl:@events 0 -1 | grep 'retrying@example.org\",\"error'"
redis-cli -s redis.sock save >/dev/null
cp dump.rdb "$fixtures/redis"
