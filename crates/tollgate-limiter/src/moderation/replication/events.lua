-- Adds events to the shared set, and returns those after a cursor.
--
-- KEYS[1] is a sorted set of events, each scored by its turn. Its first member is a random epoch,
-- scored by minus the last turn, so a set that was lost and made again is known to be another.
-- ARGV: an epoch to use if there is none, the cursor, the most to return, then the events.
-- Returns: the epoch, the new cursor, and the events.

local WEEK = 7 * 24 * 3600
local key = KEYS[1]

local head = redis.call("ZRANGE", key, 0, 0, "WITHSCORES")
local epoch, turn = head[1], -(head[2] or 0)
if #ARGV > 3 then
  epoch = epoch or ARGV[1]
  for index = 4, #ARGV do
    turn = turn + redis.call("ZADD", key, "NX", turn + 1, ARGV[index])
  end
  redis.call("ZADD", key, -turn, epoch)
end
if not epoch then
  return { "", 0, {} }
end
if redis.call("TTL", key) < WEEK - 3600 then
  redis.call("EXPIRE", key, WEEK)
end

local events = redis.call("ZRANGE", key, "(" .. ARGV[2], "+inf", "BYSCORE", "LIMIT", 0, ARGV[3])
local cursor = #events > 0 and redis.call("ZSCORE", key, events[#events]) or ARGV[2]
return { epoch, tonumber(cursor), events }
