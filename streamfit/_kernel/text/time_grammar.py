"""The grammar of times: from the spelling of one, where its fields lie. The digits' values play no part."""

import cython
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.text.cell_reader import Trouble, space_at
from cython.cimports.streamfit._kernel.text.key_table import KeyTable
from cython.cimports.streamfit._kernel.text.time_grammar import LONGEST_TIME, Bare, Order, Part, Shape
from cython.cimports.streamfit._kernel.text.words import SPACE, is_digit, is_letter

_MONTHS = (
    "jan january januar jän jänner janv janvier ene enero gen gennaio januari janeiro",
    "feb february februar fév févr février febrero febbraio februari fev fevereiro",
    "mar march mär märz mrz mars marzo mrt maart março",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio mei maio maj",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus augusti",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_FILLERS = (
    "t at of de h uhr st nd rd th m 年 月 日 時 时 分 秒 mon tue tues wed thu thur thurs fri sat sun "
    "monday tuesday wednesday thursday friday saturday sunday"
)
# The zones of RFC 5322, and those others whose letters have one meaning.
_ZONES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONES |= {"eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "hst": -10}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}


def _meanings() -> dict[bytes, int]:
    """0 is nothing, 1 to 12 a month, 13 and 14 a half of the day, and the rest 100 plus a zone's hours."""
    words = {name: month for month, names in enumerate(_MONTHS, 1) for name in names.split()}
    words |= dict.fromkeys(_FILLERS.split(), 0) | {"am": 13, "a": 13, "pm": 14, "p": 14}
    words |= {name: 100 + hours for name, hours in _ZONES.items()}
    return {
        spelling: meaning
        for name, meaning in words.items()
        for spelling in (name.encode(), name.encode("cp1252", "ignore"))
        if spelling
    }


_MEANINGS = _meanings()
WORDS = cython.declare(KeyTable, KeyTable(_MEANINGS))
MEANINGS = cython.declare(cython.uchar[512], [*_MEANINGS.values()] + [0] * (512 - len(_MEANINGS)))


def is_time_word(text: cython.p_const_uchar, size: cython.int) -> cython.bint:
    return WORDS.folded_code(text, size) >= 0


def find_shape(
    text: cython.p_const_uchar,
    size: cython.int,
    order: cython.int,
    bare: cython.int,
    shape: cython.pointer[Shape],
) -> cython.int:
    """Fills `shape` and gives its trouble. `bare` says what digits alone, such as 20240131, may be."""
    parts = cython.declare(Part[40])
    memset(shape, 0, cython.sizeof(Shape))
    shape.trouble = Trouble.MALFORMED
    count: cython.int = _find_parts(text, size, parts, shape) if size <= LONGEST_TIME else 0
    if not count or (count == 1 and parts[0].size == size and not bare & ~Bare.MINUTES):
        return Trouble.MALFORMED
    if _period(parts, count, bare, shape) or _digits_of_clock(parts, count, bare, shape):
        shape.trouble = Trouble.FINE
        return Trouble.FINE

    date = cython.declare(Part[3])
    dated: cython.int = 0
    wanted: cython.int = 3
    i: cython.int = 0
    while i < count:
        part: Part = parts[i]
        if part.mark in b"qw":
            return Trouble.MALFORMED
        colon_follows: cython.bint = i + 1 < count and parts[i + 1].mark == ord(":")
        if not dated and (part.size in (8, 12, 14) or (bare & Bare.DATES and part.size == 10)):
            date[0] = Part(part.place - part.size + 4, 4, 0)
            date[1] = Part(date[0].place + 2, 2, 0)
            date[2] = Part(date[0].place + 4, 2, 0)
            dated = 3
            parts[i].size -= 8
            i += part.size == 8
        elif shape.hour and (part.mark == ord("+") or part.mark == ord("-")) and not shape.offset_sign:
            i += _offset(parts + i, count - i, shape)
        elif not shape.hour and part.size and (dated == wanted or (colon_follows and part.size < 4)):
            i += _clock(parts + i, count - i, dated == wanted, shape)
            if not shape.hour:
                return Trouble.MALFORMED
        elif bare & Bare.MILLISECONDS and shape.second and not shape.fraction_size and 0 < part.size <= 3:
            shape.fraction, shape.fraction_size = part.place - part.size, part.size
            shape.fraction_lacks = 3 - part.size
            i += 1
        elif dated < wanted:
            date[dated] = part
            dated += 1
            i += 1
            if dated == 2 and date[0].size == 4 and (part.size == 3 or order == Order.ORDINAL):
                wanted = 2
        else:
            return Trouble.MALFORMED
    if dated:
        if not shape.hour_hundreds and (dated == wanted or not shape.hour):
            shape.trouble = _date(date, dated, order, bare & Bare.DATES, shape)
    elif shape.minute and not shape.offset_sign:
        shape.trouble = Trouble.FINE
        if bare & Bare.MINUTES and not (shape.second or shape.hour_hundreds):
            shape.second, shape.minute, shape.hour = shape.minute, shape.hour, 0
    if shape.meridiem and not shape.hour:
        shape.trouble = Trouble.MALFORMED
    return shape.trouble


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def _find_parts(
    text: cython.p_const_uchar, size: cython.int, parts: cython.pointer[Part], shape: cython.pointer[Shape]
) -> cython.int:
    """Lists the numbers and the month, notes the other words, and gives 0 for anything unknown."""
    count: cython.int = 0
    mark: cython.uchar = 0
    at: cython.int = 0
    while at < size and count < 40:
        first: cython.int = at
        byte: cython.uchar = text[at]
        at += 1
        if is_digit(byte):
            while at < size and is_digit(text[at]):
                at += 1
            if not count and (mark == ord("-") or mark == ord("+") or mark == ord(".")):
                return 0
            parts[count] = Part(at, at - first, mark)
            count += 1
            mark = 0
        elif space_at(text + first):
            at = first + space_at(text + first)
            mark = SPACE
        elif is_letter(byte):
            while at < size and is_letter(text[at]):
                at += 1
            if at - first == 1 and byte | SPACE in b"qw" and at < size and is_digit(text[at]):
                mark = byte | SPACE
                continue
            code: cython.int = WORDS.folded_code(text + first, at - first)
            if code < 0:
                return 0
            meaning: cython.int = MEANINGS[code]
            mark = SPACE
            if meaning > 14:
                shape.has_zone, shape.named_offset = True, 60 * (meaning - 100)
            elif meaning > 12:
                shape.meridiem = meaning - 12
            elif meaning:
                if shape.named_month:
                    return 0
                shape.named_month = meaning
                parts[count] = Part(at, 0, 0)
                count += 1
        elif byte == ord("(") and shape.has_zone and text[size - 1] == ord(")"):
            break  # JavaScript spells the zone out after its offset
        elif byte == ord("[") and count > 3 and text[size - 1] == ord("]") and not is_digit(text[at]):
            # So does RFC 9557. Without an offset the name would have to be looked up.
            return (
                count
                if shape.has_zone or parts[count - 1].mark in b"+-" or parts[count - 2].mark in b"+-"
                else 0
            )
        elif byte in b"-/.:,+_[]'":
            mark = byte
        else:
            return 0
    return 0 if mark in b"-/:+" else count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _period(
    parts: cython.pointer[Part], count: cython.int, bare: cython.int, shape: cython.pointer[Shape]
) -> cython.bint:
    """Takes 202407, 2024-Q3, Q3 2024, 2024-W27 or 2024-W27-1."""
    year: Part = parts[count > 1 and parts[0].mark == ord("q")]
    other: Part = parts[count > 1 and parts[0].mark != ord("q")]
    if bare & Bare.MONTHS and count == 1 and year.size == 6:
        shape.month, year.place = year.place, year.place - 2
    elif year.size != 4:
        return False
    elif count == 2 and other.mark == ord("q") and other.size == 1:
        shape.quarter = other.place
    elif other.mark == ord("w") and other.size == 2 and (count == 2 or (count == 3 and parts[2].size == 1)):
        shape.week, shape.weekday = other.place, parts[2].place if count == 3 else 0
    else:
        return False
    shape.century, shape.year = year.place - 2, year.place
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _digits_of_clock(
    parts: cython.pointer[Part], count: cython.int, bare: cython.int, shape: cython.pointer[Shape]
) -> cython.bint:
    """Takes a time of day without colons, which may have lost its leading zeros."""
    has_seconds: cython.bint = bare & Bare.HHMMSS != 0
    first: cython.int = parts[0].place - parts[0].size
    if not (bare & (Bare.HHMMSS | Bare.HHMM) and 0 < parts[0].size <= 4 + 2 * has_seconds):
        return False
    if count > 1:
        if not (has_seconds and count == 2 and parts[1].mark in b".," and parts[1].size):
            return False
        shape.fraction, shape.fraction_size = parts[1].place - parts[1].size, min(parts[1].size, 9)
    minute: cython.int = parts[0].place - 2 * has_seconds
    shape.second = parts[0].place * has_seconds
    shape.minute = minute if minute > first else 0
    shape.hour = minute - 2 if minute - 2 > first else 0
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _clock(
    parts: cython.pointer[Part], count: cython.int, after_date: cython.bint, shape: cython.pointer[Shape]
) -> cython.int:
    """Takes the time of day and says how many parts it has. Leaves the hour unset if it is malformed."""
    size: cython.int = parts[0].size
    mark: cython.uchar = parts[1].mark if count > 1 else 0
    used: cython.int = 1
    if size > 2 and mark != ord(":"):
        if size > 6:
            return used
        shape.minute = parts[0].place - 2 * (size > 4)
        shape.second = parts[0].place if size > 4 else 0
        shape.hour = shape.minute - 2
    elif size > 3:
        return used
    else:
        shape.hour = parts[0].place
        shape.hour_hundreds = shape.hour - 2 if size > 2 else 0
        # One dash after the hour begins an offset, and one point a decimal hour.
        if count > 1 and 0 < parts[1].size <= 2 and mark != ord("+"):
            has_seconds: cython.bint = count > 2 and 0 < parts[2].size <= 2 and parts[2].mark == mark
            if has_seconds or (mark != ord("-") and (mark != ord(".") or parts[1].size == 2)):
                shape.minute = parts[1].place
                shape.second = parts[2].place if has_seconds else 0
                used += 1 + has_seconds
    if used < count and parts[used].size:
        last: Part = parts[used]
        if last.mark in b".," or (last.mark == ord(":") and last.size == 3):
            if not shape.second:
                if after_date or not shape.minute or shape.hour_hundreds:
                    shape.hour = 0
                    return used
                # A stopwatch: minutes, seconds and a fraction.
                shape.second, shape.minute, shape.hour = shape.minute, shape.hour, LONGEST_TIME + 1
            shape.fraction, shape.fraction_size = last.place - last.size, min(last.size, 9)
            used += 1
    return used


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _offset(parts: cython.pointer[Part], count: cython.int, shape: cython.pointer[Shape]) -> cython.int:
    """Takes `+01`, `+0100` or `+01:00` and says how many parts it has."""
    shape.offset_sign = 1 if parts[0].mark == ord("+") else -1
    if not (0 < parts[0].size <= 2 or parts[0].size == 4):
        return 0
    shape.has_zone, shape.named_offset = True, 0
    if parts[0].size == 4:
        shape.offset_hour, shape.offset_minute = parts[0].place - 2, parts[0].place
        return 1
    shape.offset_hour = parts[0].place
    if count > 1 and parts[1].mark == ord(":") and parts[1].size == 2:
        shape.offset_minute = parts[1].place
        return 2
    return 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _date(
    date: cython.pointer[Part],
    count: cython.int,
    order: cython.int,
    bare: cython.bint,
    shape: cython.pointer[Shape],
) -> cython.int:
    year: cython.int = 0 if date[0].size == 4 else count - 1
    month: cython.int = 1
    trouble: cython.int = Trouble.FINE
    if count == 1:
        return Trouble.MALFORMED
    if count == 2:
        month = 1 - year
        if date[year].size != 4:
            return Trouble.MALFORMED
        if not shape.named_month and not (date[1].mark in b"-/" or (bare and date[1].mark == SPACE)):
            return Trouble.MALFORMED
        shape.century, shape.year = date[year].place - 2, date[year].place
        if year == 0 and (date[1].size == 3 or (order == Order.ORDINAL and 0 < date[1].size < 3)):
            shape.day, shape.day_hundreds = date[1].place, date[1].place - 2 if date[1].size == 3 else 0
        elif date[month].size > 2:
            return Trouble.MALFORMED
        elif date[month].size:
            shape.month = date[month].place
        return trouble

    if date[2].size == 4 and year:
        if not shape.named_month and order == Order.YMD:
            return Trouble.MALFORMED
    elif order == Order.YMD and date[0].size:
        year = 0
    if year and (not date[0].size or (order == Order.MDY and not shape.named_month)):
        month = 0
    if not shape.named_month:
        if date[1].mark != date[2].mark or not (bare or date[1].mark != SPACE or date[0].size == 4):
            return Trouble.MALFORMED
        if order == Order.OPEN and year:
            trouble = Trouble.NO_ORDER
        shape.month = date[month].place
    day: cython.int = 3 - year - month
    if date[year].size != 2 and date[year].size != 4:
        return Trouble.MALFORMED
    if not 0 < date[day].size <= 2 or date[month].size > (0 if shape.named_month else 2):
        return Trouble.MALFORMED
    shape.year, shape.day = date[year].place, date[day].place
    shape.century = shape.year - 2 if date[year].size == 4 else 0
    return trouble
