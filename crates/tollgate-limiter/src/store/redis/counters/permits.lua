-- Places under `concurrency`. For the length of one call, a key of leases is shown to counters.lua
-- as a fixed window that has just opened, with every place that is held as its count.

---@type number, (string|false)[], number[]
local now, values, expiries = ...

local HEADER, ENTRY, ENTRY_SIZE = "\1P", "<c8I4I6", 18

---@class Leases
---@field format string of the counter that stands for them
---@field instance string
---@field own_expiry number
---@field entries string[] the header, then the other instances' leases
---@field elsewhere number the places that those hold
---@field expiry number when the last of those ends

---@type table<integer, Leases>
local opened = {}
local places = {}

---Replaces this instance's lease, and leaves out those that have ended.
---@param rule Rule
---@param key integer
---@param held number
---@param instance string
---@param lease number
---@return State
function places.open(rule, key, held, instance, lease)
  local stored, entries, elsewhere, expiry = values[key], { HEADER }, 0, 0
  if stored and stored:sub(1, #HEADER) == HEADER and #stored % ENTRY_SIZE == #HEADER then
    for position = #HEADER + 1, #stored, ENTRY_SIZE do
      local owner, count, ending = struct.unpack(ENTRY, stored, position)
      -- After a failover to a slower clock, a lease still lasts no longer than any other.
      ending = math.min(ending, now + lease)
      if owner ~= instance and ending > now then
        entries[#entries + 1] = struct.pack(ENTRY, owner, count, ending)
        elsewhere, expiry = elsewhere + count, math.max(expiry, ending)
      end
    end
  end
  opened[key] = {
    format = rule.format,
    instance = instance,
    own_expiry = now + lease,
    entries = entries,
    elsewhere = elsewhere,
    expiry = expiry,
  }
  return { rule.shape, now, elsewhere + held, 0 }
end

---Turns the counters back into leases.
function places.close()
  for key, leases in pairs(opened) do
    local _, _, total = struct.unpack(leases.format, values[key])
    local entries, held = leases.entries, total - leases.elsewhere
    if held > 0 then
      entries[#entries + 1] = struct.pack(ENTRY, leases.instance, held, leases.own_expiry)
    end
    values[key] = table.concat(entries)
    expiries[key] = held > 0 and leases.own_expiry or leases.expiry
  end
end

return places
