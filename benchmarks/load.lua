-- wrk ... -- REQUESTS EXPECTED CONNECTIONS SECONDS STATUS
-- Sends the requests of a file (separated by NUL) in turn, and counts the answers that hold the expected bytes.
-- When time is up it lets the calls in flight finish, so that all the CPU time spent belongs to counted calls.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds, nanoseconds; } timespec;
  int clock_gettime(int clock, timespec *time);
  int getpid(void);
  int kill(int pid, int signal);
]])
local CLOCK_MONOTONIC, SIGINT, FOREVER_MS = 1, 2, 3600000

local time = ffi.new("timespec")
local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local function read(path)
  return assert(io.open(path, "rb")):read("*a")
end

local requests = {}
local turn, expected, expected_status, busy, deadline, worker

function setup(thread)
  worker = thread
end

function init(args)
  for request in read(args[1]):gmatch("%Z+") do
    requests[#requests + 1] = request
  end
  expected, busy, deadline = read(args[2]), tonumber(args[3]), now() + tonumber(args[4])
  expected_status = tonumber(args[5])
  right, wrong, example = 0, 0, ""
  turn = math.floor(now() * 1e6) -- so that short rounds do not all reach the same few agents
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, _, body)
  if status == expected_status and (body == expected or body:find(expected, 1, true)) then
    right = right + 1
  else
    wrong, example = wrong + 1, status .. " " .. body:sub(1, 300)
  end
end

-- wrk asks once after each answer.
function delay()
  if now() < deadline then
    return 0
  end
  busy = busy - 1
  if busy == 0 then
    -- The main thread sleeps for the whole --duration unless it is interrupted.
    wrk.thread:stop()
    ffi.C.kill(ffi.C.getpid(), SIGINT)
  end
  finished = busy == 0
  return FOREVER_MS
end

function done(summary)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + (worker:get("finished") and 0 or 1)
  io.write(string.format("counted %d %d %d %s", worker:get("right"), worker:get("wrong"), lost, worker:get("example")))
end
