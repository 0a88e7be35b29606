"""Walks one line of JSON, Influx line protocol or `name:value` pairs, noting where wanted values lie.

The line ends with a line feed, which stops every loop. Each reader returns its address, or NULL if the line
is malformed. No value is converted here: that is left to the cell rules that all text shares.
"""

import cython
from cython import Py_ssize_t, p_const_uchar
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.streamfit._kernel.text.escapes import unescape_influx, unescape_json
from cython.cimports.streamfit._kernel.text.keyed_fields import (
    ABSENT,
    FALSE_WORD,
    INFLUX_ESCAPED,
    JSON_ESCAPED,
    LONGEST_PATH,
    PLAIN,
    STAMP,
    TRUE_WORD,
    Form,
    Record,
)

# For each byte, a bit for each kind of run that it continues.
_RUNS = cython.declare(cython.uchar[256])
for _byte in range(256):
    _RUNS[_byte] = (
        1 * (_byte in b" \t\r")
        + 2 * (_byte not in b'"\\\n')  # the inside of a string
        + 4 * (_byte in b"+-." or bytes([_byte]).isalnum())  # a number or literal
        + 8 * (_byte not in b" ,=\\\r\n")  # a word of line protocol
        + 16 * (_byte not in b" \t,;|\r\n")  # the value of a pair
        + 32 * (_byte not in b" ,\\\r\n")  # a measurement
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _after(p: p_const_uchar, run: cython.int) -> p_const_uchar:
    while _RUNS[p[0]] & run:
        p += 1
    return p


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _after_escaped(
    p: p_const_uchar, run: cython.int, form: cython.pointer[Form], escaped: Form
) -> p_const_uchar:
    form[0] = PLAIN
    p = _after(p, run)
    while p[0] == ord("\\") and p[1] != ord("\n"):
        form[0] = escaped
        p = _after(p + 2, run)
    return p


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def copy_plain(text: p_const_uchar, size: Py_ssize_t, form: Form, out: cython.p_uchar) -> Py_ssize_t:
    if form == JSON_ESCAPED:
        return unescape_json(text, size, out)
    if form == INFLUX_ESCAPED:
        return unescape_influx(text, size, out)
    memcpy(out, text, size)
    return size


@cython.cfunc
@cython.exceptval(check=False)
def _list(
    record: cython.pointer[Record],
    name: p_const_uchar,
    name_size: Py_ssize_t,
    text: p_const_uchar,
    size: Py_ssize_t,
    form: Form,
) -> cython.void:
    plain = bytearray(size)
    del plain[copy_plain(text, size, form, plain) :]
    cython.cast(list, record.listing).append((name[:name_size], bytes(plain)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _offer(
    record: cython.pointer[Record],
    name: p_const_uchar,
    name_size: Py_ssize_t,
    text: p_const_uchar,
    size: Py_ssize_t,
    form: Form,
) -> cython.void:
    slot: cython.int
    if not (record.name_sizes >> (name_size & 63)) & 1 or name_size >= LONGEST_PATH:
        return
    if record.listing:
        with cython.gil:
            _list(record, name, name_size, text, size, form)
    for slot in range(record.count):
        wanted = cython.address(record.wanted[slot])
        if wanted.name_size == name_size and _same(wanted.name, name, name_size):
            wanted.text = text
            wanted.size = size
            wanted.form = form


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _same(one: p_const_uchar, other: p_const_uchar, size: Py_ssize_t) -> cython.bint:
    i: Py_ssize_t
    for i in range(size):  # names are too short to repay a call of memcmp
        if one[i] != other[i]:
            return False
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _extend(
    record: cython.pointer[Record],
    prefix: Py_ssize_t,
    key: p_const_uchar,
    size: Py_ssize_t,
    form: Form,
    is_nested: cython.bint,
) -> Py_ssize_t:
    """Puts `key` after the first `prefix` bytes of the path. A path that is too long matches nothing."""
    if prefix + size + 1 >= LONGEST_PATH:
        return LONGEST_PATH
    if is_nested:
        record.path[prefix] = ord(".")
        prefix += 1
    return prefix + copy_plain(key, size, form, record.path + prefix)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _json_scalar(
    record: cython.pointer[Record], p: p_const_uchar, name: p_const_uchar, name_size: Py_ssize_t
) -> p_const_uchar:
    form: Form = PLAIN
    end: p_const_uchar
    if p[0] == ord('"'):
        end = _after_escaped(p + 1, 2, cython.address(form), JSON_ESCAPED)
        if end[0] != ord('"'):
            return cython.NULL
        _offer(record, name, name_size, p + 1, end - p - 1, form)
        return end + 1
    end = _after(p, 4)
    size: Py_ssize_t = end - p
    if size == 0:
        return cython.NULL
    if p[0] > ord("9"):
        if size == 4 and memcmp(p, b"null", 4) == 0:
            size = 0
            form = ABSENT
        elif size == 4 and memcmp(p, b"true", 4) == 0:
            form = TRUE_WORD
        elif size == 5 and memcmp(p, b"false", 5) == 0:
            form = FALSE_WORD
    _offer(record, name, name_size, p, size, form)
    return end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _json_members(
    record: cython.pointer[Record], p: p_const_uchar, prefix: Py_ssize_t, depth: cython.int
) -> p_const_uchar:
    """Reads the object or array at `p`. Items are named by their index, as in `values.0`."""
    is_object: cython.bint = p[0] == ord("{")
    closer: cython.uchar = p[0] + 2
    digits = cython.declare(cython.char[16])
    place: cython.int = depth == 0  # in a line that is an array they are columns, which count from 1
    form: Form = PLAIN
    name: p_const_uchar
    size: Py_ssize_t
    p = _after(p + 1, 1)
    if p[0] == closer:
        return p + 1
    while depth < 200:
        if is_object:
            if p[0] != ord('"'):
                break
            name = p + 1
            p = _after_escaped(name, 2, cython.address(form), JSON_ESCAPED)
            size = p - name
            if p[0] != ord('"'):
                break
            p = _after(p + 1, 1)
            if p[0] != ord(":"):
                break
            p = _after(p + 1, 1)
        else:
            size = snprintf(digits, 16, b"%d", place)
            place += 1
            name = cython.cast(p_const_uchar, digits)
        nested: cython.bint = p[0] == ord("{") or p[0] == ord("[")
        if depth or nested or form != PLAIN:
            size = _extend(record, prefix, name, size, form, depth > 0)
            name = record.path
        p = _json_members(record, p, size, depth + 1) if nested else _json_scalar(record, p, name, size)
        if p == cython.NULL:
            break
        p = _after(p, 1)
        if p[0] == closer:
            return p + 1
        if p[0] != ord(","):
            break
        p = _after(p + 1, 1)
    return cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_json(record: cython.pointer[Record], p: p_const_uchar) -> p_const_uchar:
    """In a line that is an array of objects, it stops at the next of them."""
    if p[0] == ord("[") and _after(p + 1, 1)[0] == ord("{"):
        p = _after(p + 1, 1)
    if p[0] != ord("{") and p[0] != ord("["):
        return cython.NULL
    p = _json_members(record, p, 0, 0)
    if p == cython.NULL:
        return p
    p = _after(p, 1)
    p = _after(p + (p[0] == ord("]")), 1)
    goes_on: cython.bint = p[0] == ord(",")
    p = _after(p + goes_on, 1)
    return p if p[0] == ord("\n") or (goes_on and p[0] == ord("{")) else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _after_unit(p: p_const_uchar) -> p_const_uchar:
    """Takes a short word that closes a value, so that a change of unit is noticed. OK or LOW is none."""
    if p[0] != ord(" ") or _is_digit(p[1]):
        return p
    end: p_const_uchar = p + 1
    capitals: cython.int = 0
    while end[0] > 127 or end[0] in b"%/*" or ord("a") <= end[0] | 32 <= ord("z"):
        capitals += ord("A") <= end[0] <= ord("Z")
        end += 1
    is_unit: cython.bint = 1 < end - p < 6 and (capitals < 2 or capitals < end - p - 1)
    return end if is_unit and end[0] in b",;|\t\r\n" else p


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _after_level(p: p_const_uchar) -> p_const_uchar:
    """Skips a log's INFO or [DEBUG]."""
    start: p_const_uchar = p + (p[0] == ord("["))
    end: p_const_uchar = start
    while ord("A") <= end[0] <= ord("Z"):
        end += 1
    size: Py_ssize_t = end - start
    is_level: cython.bint = (size == 4 and memcmp(start, b"INFO", 4) == 0) or (
        size == 5 and memcmp(start, b"DEBUG", 5) == 0
    )
    end += is_level and end[0] == ord("]")
    return _after(end, 1) if is_level and end[0] == ord(" ") else p


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_prefix(record: cython.pointer[Record], p: p_const_uchar, has_topic: cython.bint) -> p_const_uchar:
    """Takes the time and the topic that a monitor prints before a payload, and gives where that begins."""
    timestamp: cython.p_const_char = b"timestamp"
    topic: cython.p_const_char = b"topic"
    start: p_const_uchar = p + (p[0] == ord("["))
    end: p_const_uchar = start
    colons: cython.int = 0
    if _is_digit(start[0]):
        while _is_digit(end[0]) or end[0] in b"-+/.:TZ" or _value_goes_on(end):
            colons += end[0] == ord(":") and _is_digit(end[1])
            end += 1
    rest: p_const_uchar = end + (start > p and end[0] == ord("]"))
    if (colons or end - start > 8) and (start == p or rest > end) and rest[0] in b" \t":
        rest = _after(rest, 1)
        if rest[0] == ord("-") and rest[rest[1] == ord(">")] != ord("\n") and rest[1] in b"> ":
            rest = _after(rest + 2, 1)
        if rest[0] != ord("\n"):
            end -= (end - 1)[0] == ord(":")
            _offer(record, cython.cast(p_const_uchar, timestamp), 9, start, end - start, PLAIN)
            p = _after_level(rest)
    end = p
    while has_topic and end[0] not in b'{["\n':
        end += 1
    if end > p + 1 and end[0] == ord("{") and (end - 1)[0] == ord(" "):
        _offer(record, cython.cast(p_const_uchar, topic), 5, p, end - 1 - p, PLAIN)
        return end
    return p


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _influx_member(record: cython.pointer[Record], p: p_const_uchar, is_field: cython.bint) -> p_const_uchar:
    form: Form = PLAIN
    name: p_const_uchar = p
    p = _after_escaped(p, 8, cython.address(form), INFLUX_ESCAPED)
    name_size: Py_ssize_t = p - name
    if p[0] != ord("=") or name_size == 0:
        return cython.NULL
    if form != PLAIN:
        name_size = _extend(record, 0, name, name_size, form, False)
        name = record.path
    text: p_const_uchar = p + 1
    if is_field and text[0] == ord('"'):
        p = _after_escaped(text + 1, 2, cython.address(form), INFLUX_ESCAPED)
        _offer(record, name, name_size, text + 1, p - text - 1, form)
        return p + 1 if p[0] == ord('"') else cython.NULL
    p = _after_escaped(text, 8, cython.address(form), INFLUX_ESCAPED)
    size: Py_ssize_t = p - text
    if size == 0:
        return cython.NULL
    if is_field:
        if text[0] in b"tT":
            form = TRUE_WORD
        elif text[0] in b"fF":
            form = FALSE_WORD
        elif text[size - 1] in b"iu":
            size -= 1
    _offer(record, name, name_size, text, size, form)
    return p


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_influx(record: cython.pointer[Record], p: p_const_uchar) -> p_const_uchar:
    measurement: cython.p_const_char = b"measurement"
    time: cython.p_const_char = b"time"
    form: Form = PLAIN
    start: p_const_uchar = p
    p = _after_escaped(p, 32, cython.address(form), INFLUX_ESCAPED)
    _offer(record, cython.cast(p_const_uchar, measurement), 11, start, p - start, form)
    while p != cython.NULL and p[0] == ord(","):
        p = _influx_member(record, p + 1, False)
    if p == cython.NULL or p[0] != ord(" "):
        return cython.NULL
    p = _influx_member(record, _after(p, 1), True)
    while p != cython.NULL and p[0] == ord(","):
        p = _influx_member(record, p + 1, True)
    if p == cython.NULL:
        return p
    start = _after(p, 1)
    p = _after(start, 4)
    if p != start:
        _offer(record, cython.cast(p_const_uchar, time), 4, start, p - start, STAMP)
    p = _after(p, 1)
    return p if p[0] == ord("\n") else cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_digit(byte: cython.uchar) -> cython.bint:
    return ord("0") <= byte <= ord("9")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _value_goes_on(p: p_const_uchar) -> cython.bint:
    """Whether `p` is at a decimal comma, or at the space between a date and its time of day."""
    if (p[0] != ord(",") and p[0] != ord(" ")) or not _is_digit(p[1]):
        return False
    return p[0] == ord(",") or p[2] == ord(":") or (_is_digit(p[2]) and p[3] == ord(":"))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_pairs(record: cython.pointer[Record], p: p_const_uchar) -> p_const_uchar:
    name: p_const_uchar = p
    pairs: cython.int = 0
    may_be_unit: cython.bint = False  # of the words after a value, all but the last are its unit
    while p[0] != ord("\n"):
        if p[0] in b":=":
            name = _after(name, 1)
            size: Py_ssize_t = p - name
            while size > 0 and name[size - 1] == ord(" "):
                size -= 1
            text: p_const_uchar = _after(p + 1, 1)
            p = text
            while _RUNS[p[0]] & 16 and p[0] != ord("="):
                p += 1
            if p[0] == ord("=") and (text - 1)[0] == ord(" ") and not _is_digit(text[0]) and p > text:
                name = text  # what came before was a heading, as in `from host: seq=1`
                continue
            p = _after(p, 16)
            while _value_goes_on(p):
                p = _after(p + 1, 16)
            p = _after_unit(p) if p > text and _is_digit((p - 1)[0]) else p
            _offer(record, name, size, text, p - text, PLAIN)
            pairs += 1
            name = p
            may_be_unit = True
            continue
        if p[0] in b"\t,;|":
            name = p + 1
            may_be_unit = False
        elif p[0] == ord(" ") and may_be_unit and p[1] not in b" :=([":
            name = p + 1
        p += 1
    return p if pairs else cython.NULL
