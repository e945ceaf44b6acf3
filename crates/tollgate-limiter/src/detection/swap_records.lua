-- Swaps one instance's record of an account for the other instances' records.
-- KEYS[1] is a sorted set: each member is an instance's id and its record, scored by its expiry.
-- ARGV: the id, the record, how many milliseconds it matters for, and the Unix time.

local MOST_INSTANCES = 256
local instance, now = ARGV[1], tonumber(ARGV[4])
local expiry = now + tonumber(ARGV[3])
local last, others = expiry, {}

local members = redis.call("ZRANGE", KEYS[1], 0, -1, "WITHSCORES")
for index = #members - 1, 1, -2 do
  local member, ends = members[index], tonumber(members[index + 1])
  if ends <= now or member:sub(1, #instance) == instance or #others == MOST_INSTANCES then
    redis.call("ZREM", KEYS[1], member)
  else
    last = math.max(last, ends)
    others[#others + 1] = member:sub(#instance + 1)
  end
end
redis.call("ZADD", KEYS[1], expiry, instance .. ARGV[2])
redis.call("PEXPIRE", KEYS[1], math.max(last - now, 1))
return others
