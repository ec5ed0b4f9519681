"""Invented work, shaped like recorded sessions: about 1,100 tokens a call, most of it tool output."""

from itertools import islice

from tests.bench.steps import Step, reading
from tests.bench.text import CODE, OUTPUT, Writer
from tests.mock import Call

FILES_IN_MIND = 40


def invent(seed, calls):
    return list(islice(Project(seed).steps(), calls))


class Project:
    def __init__(self, seed):
        self._writer = Writer(seed)
        self._files = {}
        self._reads = []  # (path, first line, number of lines), the newest last

    def steps(self):
        """Endless tasks: the user asks, the model works, the model reports."""
        writer = self._writer
        while True:
            actions = writer.choices((self._read, self._edit, self._run, self._write), (32, 24, 41, 3), k=self._task())
            for number, action in enumerate([self._run, *actions, self._report]):
                step = action()
                step.text = step.text or (writer.prose(writer.size(130, 0.9, 2000)) if writer.random() < 0.5 else "")
                step.pause = writer.size(8, 0.8, 200)
                if not number:
                    step.said, step.pause = [writer.prose(writer.size(150, 1, 4000))], writer.size(70, 1.3, 50_000)
                yield step

    def _task(self):
        return self._writer.size(12, 0.9, 120)

    def _read(self):
        writer = self._writer
        path = self._recent_read()[0] if self._reads and writer.random() < 0.55 else self._new_file(135)
        lines, arguments = self._files[path], {"path": path}
        first, count = 0, len(lines)
        if count > 100 and writer.random() < 0.4:
            first, count = writer.randrange(count - 50), writer.size(60, 0.6, 300)
            arguments |= {"offset": first + 1, "limit": count}
        self._saw(path, first, count)
        return Step(calls=[Call("read", arguments)], results=[self._listing(path, first, count)])

    def _edit(self):
        if not self._reads:
            return self._read()
        writer = self._writer
        path, first, count = self._recent_read()
        lines = self._files[path]
        reread = reading(path, self._listing(path, first, count))
        start = writer.randrange(first, min(first + count, len(lines)))
        old = lines[start : min(start + writer.size(5, 0.8, 40), first + count)]
        new = [line if writer.random() < 0.5 else writer.lines(CODE, 1)[0] for line in old]
        lines[start : start + len(old)] = new
        call = Call("edit", {"path": path, "old": "\n".join(old), "new": "\n".join(new)})
        return Step(calls=[call], results=[f"Edited {path}."], quotes=[line.strip() for line in old], reread=reread)

    def _run(self):
        writer = self._writer
        command = writer.choice(
            ("pytest tests/{} -k {}", "grep -rn {}_{} src", "git log -- src/{}/{}.py", "make {} {}")
        )
        output = writer.lines(writer.sample(OUTPUT, 2), writer.size(12, 1.4, 500))
        return Step(calls=[Call("bash", {"command": command.format(*writer.words(2))})], results=["\n".join(output)])

    def _write(self):
        path = self._new_file(70)
        self._saw(path, 0, len(self._files[path]))
        call = Call("write", {"path": path, "content": "\n".join(self._files[path])})
        return Step(calls=[call], results=[f"Wrote {path}."])

    def _report(self):
        return Step(text=self._writer.prose(self._writer.size(600, 0.6, 4000)))

    def _new_file(self, median_lines):
        path = "src/{}/{}_{}.py".format(*self._writer.words(3))
        if path not in self._files:
            self._files[path] = self._writer.lines(CODE, self._writer.size(median_lines, 0.8, 1100))
        return path

    def _saw(self, *read):
        self._reads = [*self._reads[-FILES_IN_MIND:], read]

    def _recent_read(self):
        """Mostly the newest, now and then one from long ago."""
        return self._reads[-min(int(self._writer.paretovariate(1.8)), len(self._reads))]

    def _listing(self, path, first, count):
        return "\n".join(f"{n}\t{line}" for n, line in enumerate(self._files[path][first : first + count], first + 1))
