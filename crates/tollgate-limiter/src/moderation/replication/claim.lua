-- Gives KEYS[1] to the holder ARGV[1] for ARGV[2] milliseconds, unless another has it.
-- Returns 1 if it is the holder's, or else 0.

local holder = redis.call("MGET", KEYS[1])[1]
if holder and holder ~= ARGV[1] then
  return 0
end
redis.call("SET", KEYS[1], ARGV[1], "PX", ARGV[2])
return 1
