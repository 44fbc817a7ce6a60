-- SPDX-License-Identifier: GPL-2.0-only
-- Snort 3 runs this after a configuration. It prints what the tables hold and ends Snort, which has
-- then loaded no rule and opened no file. Snort's own --dump-config would not do: it joins the lines
-- of ips.rules, whose comments then have no end, and does not say which file the rules are relative to.
--
-- Each fact is KEY=VALUE and a zero byte. Those of a policy begin with "policy", and end with
-- "ips.include", "ips.rules" and "ips.states". The positions in a list are left out of the keys.

local MOST_POLICIES, MOST_DEPTH = 1024, 8
local TABLES = {
    "alert_fast", "alert_json", "daq", "esp", "network", "output", "packets", "process",
    "snort", "stream_tcp", "udp",
}

local LUA_MODULES = " _G bit coroutine debug ffi io math os package string table "

local ffi = require("ffi")
local facts, seen, policies = {}, {}, 0

local function say(key, value)
    facts[#facts + 1] = (key .. "=" .. tostring(value)):match("^%Z*") .. "\0"
end

local function flatten(key, value, depth)
    if type(value) == "table" and depth < MOST_DEPTH then
        for name, item in pairs(value) do
            flatten(type(name) == "string" and key .. "." .. name or key, item, depth + 1)
        end
    elseif type(value) == "string" or type(value) == "number" or type(value) == "boolean" then
        -- An option that takes no value is on whether it is true or false.
        say(key, type(value) == "boolean" and key:find("^snort%.") and "" or value)
    end
end

local function as_table(value)
    return type(value) == "table" and value or {}
end

-- Reports one policy, and returns the files of those that it binds.
local function report(path, env)
    local ips, files = as_table(env.ips), {}

    say("policy", path)
    for _, name in ipairs(TABLES) do
        if type(env[name]) == "table" then
            say(name, "")
            flatten(name, env[name], 0)
        end
    end
    -- Here the order matters, which the keys above have lost.
    for _, module in ipairs(as_table(as_table(env.daq).modules)) do
        flatten("daq.--daq", as_table(module).name, 0)
        for _, variable in ipairs(as_table(as_table(module).variables)) do
            flatten("daq.--daq-var", variable, 0)
        end
    end
    for _, input in ipairs(as_table(as_table(env.daq).inputs)) do
        flatten("daq.-i", input, 0)
    end
    for _, binding in ipairs(as_table(env.binder)) do
        local use = as_table(as_table(binding).use)

        if use.type == "stream_tcp" and use.name and env[use.name] then
            say(use.type, "")
            flatten(use.type, env[use.name], 0)
        end
        files[#files + 1] = use.file
        files[#files + 1] = use.ips_policy
        files[#files + 1] = use.inspection_policy
    end
    for _, selector in ipairs({ "address_space_selector", "tenant_selector" }) do
        for _, choice in ipairs(as_table(env[selector])) do
            files[#files + 1] = as_table(choice).file
        end
    end
    flatten("ips.variables.nets", as_table(ips.variables).nets, 0)
    flatten("ips.variables.paths", as_table(ips.variables).paths, 0)
    for _, name in ipairs({ "enable_builtin_rules", "mode", "includer", "include", "rules", "states" }) do
        flatten("ips." .. name, ips[name], 0)
    end
    return files
end

-- Snort gives each policy a new Lua state. Without the settings of the last, this one is as good.
local function forget(env)
    for name in pairs(package.loaded) do
        if not name:find("^jit") and not LUA_MODULES:find(" " .. name .. " ", 1, true) then
            package.loaded[name] = nil
        end
    end
    for name, value in pairs(env) do
        local is_given = type(value) == "function" or type(value) == "userdata" or package.loaded[name]
            or name == "tweaks" or name == "sandbox_env" or tostring(name):find("^_")
            or tostring(name):find("^SNORT_")

        if not is_given then
            env[name] = nil
        end
    end
end

local function follow(path, env)
    for _, name in ipairs(report(path, env)) do
        local found = ffi.string(ffi.C.push_include_path(name))

        if not seen[found] then
            seen[found], policies = true, policies + 1
            assert(policies <= MOST_POLICIES, "there are too many policies")
            forget(_G)
            forget(env)
            setfenv(assert(loadfile(found, env == _G and "bt" or "t")), env)()
            follow(found, env)
        end
        ffi.C.pop_include_path()
    end
end

local sandbox = os.getenv("SCAP_LUA_SANDBOX") or ""

if sandbox ~= "" then
    dofile(sandbox)
end

local env, stdout, exit = sandbox ~= "" and sandbox_env or _G, io.stdout, os.exit

function env.scap_report()
    local is_whole, problem = pcall(follow, "", env)

    if is_whole then
        stdout:write("\0", table.concat(facts), "end=\0")
    else
        stdout:write("ERROR: ", tostring(problem), "\n")
    end
    stdout:flush()
    exit(0)
end
