-- A wrk script: asks for random records, of as many as the first argument says,
-- and ends with one line of JSON.
local records

function init(args)
    records = tonumber(args[1])
end

function request()
    return wrk.format(nil, "/v1/sample?idx=" .. math.random(0, records - 1))
end

function done(summary)
    local e = summary.errors
    print(string.format('{"requests":%d,"seconds":%f,"errors":%d}', summary.requests,
        summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout))
end
