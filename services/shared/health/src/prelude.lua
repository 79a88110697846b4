-- This runs before each health script. It gives the script what Argo CD's Lua has, and nothing that reaches outside.
local is_exhausted = ...

-- Argo CD's Lua is version 5.1 with `goto`. Version 5.2 has `goto`, and lacks these.
unpack = table.unpack
table.getn = function(list) return #list end
table.maxn = function(list)
  local largest = 0
  for key in next, list do
    if type(key) == "number" and key > largest then largest = key end
  end
  return largest
end
string.gfind = string.gmatch
math.mod = math.fmod

os = { date = os.date, time = os.time }
dofile, loadfile, load, loadstring, collectgarbage, string.dump = nil
print = function() end

local libraries = { math = math, os = os, string = string, table = table }
require = function(name)
  return libraries[name] or error("there is no module " .. tostring(name), 2)
end

-- Lua's own order of keys differs from run to run, so two services could give one object different health.
local sort = table.sort
pairs = function(map)
  local keys, numbers, others = {}, {}, {}
  for key in next, map do
    local group = type(key) == "string" and keys or type(key) == "number" and numbers or others
    group[#group + 1] = key
  end
  sort(keys)
  sort(numbers)
  local position = 0
  return function()
    while true do
      position = position + 1
      local key = numbers[position] or keys[position - #numbers] or others[position - #numbers - #keys]
      if key == nil then return nil end
      if map[key] ~= nil then return key, map[key] end
    end
  end
end

-- A script must not catch the error that stops it at its limit.
local protected = pcall
local function unless_exhausted(...)
  if is_exhausted() then error("stopped", 0) end
  return ...
end
pcall = function(...) return unless_exhausted(protected(...)) end

-- Lua does not count instructions in an error handler or in a finalizer, so neither may run there.
xpcall = function(action, handler)
  local function handled(succeeded, ...)
    if succeeded then return true, ... end
    return false, handler(...)
  end
  return handled(pcall(action))
end
local set_metatable = setmetatable
setmetatable = function(target, metatable)
  if metatable and rawget(metatable, "__gc") ~= nil then error("__gc is not allowed", 2) end
  return set_metatable(target, metatable)
end
