"""A pygame loop that draws its own profile over the picture.

    python examples/game.py                  # the profile stays in memory, and no file is made
    perfzone run examples/game.py 600        # that many frames, and a recording to look at later

C clears the history, and S saves it as a recording, here. With no screen, set
SDL_VIDEODRIVER=dummy.
"""

import itertools
import random
import sys
import time

import pygame

import perfzone as pz

SIZE, RADIUS, BUDGET_MS = (800, 500), 4, 1000 / 60


class Ball:
    def __init__(self, chance: random.Random) -> None:
        self.place = pygame.Vector2(chance.uniform(0, SIZE[0]), chance.uniform(0, SIZE[1]))
        self.speed = pygame.Vector2(chance.uniform(-2, 2), chance.uniform(-2, 2))


@pz.zone
def move(balls: list[Ball]) -> None:
    for ball in balls:
        ball.place += ball.speed
        ball.place.update(ball.place.x % SIZE[0], ball.place.y % SIZE[1])


@pz.zone
def collide(balls: list[Ball]) -> None:
    cells: dict[tuple[float, float], list[Ball]] = {}
    for ball in balls:
        cells.setdefault((ball.place.x // 32, ball.place.y // 32), []).append(ball)
    for cell in cells.values():
        for one, other in itertools.combinations(cell, 2):
            if one.place.distance_to(other.place) < 2 * RADIUS:
                one.speed, other.speed = other.speed, one.speed
                pz.count("hits")


@pz.zone
def autosave(balls: list[Ball]) -> None:
    """Rare and slow, for `perfzone frames` to find."""
    for _ in range(10):
        repr([(tuple(ball.place), tuple(ball.speed)) for ball in balls])


@pz.zone
def overlay(screen: pygame.Surface, font: pygame.font.Font, recording: pz.Recording) -> None:
    frames = recording.frames(last=120)
    screen.fill("black", (0, 0, 260, 240))
    for at, row in enumerate(frames.rows()):
        screen.blit(font.render(row.name, True, "white"), (10 + 12 * row.depth, 10 + 16 * at))
        screen.blit(font.render(f"{row.ms:.2f} ms", True, "white"), (190, 10 + 16 * at))
    for at, ms in enumerate(frames.times_ms().values()):
        height, colour = min(2 * ms, 70), "tomato" if ms > 1.1 * BUDGET_MS else "palegreen"
        screen.fill(colour, (10 + 2 * at, 230 - height, 1, height))


def on_key(key: int) -> None:
    if key == pygame.K_c:
        pz.clear_frame_history()
    elif key == pygame.K_s:
        try:
            print("Saved", pz.save_frames(time.strftime("frames-%Y%m%d-%H%M%S.pz")).path)
        except (pz.RecordingError, OSError) as error:
            print(error)


def main(frames: int | None) -> None:
    pygame.init()
    screen, clock = pygame.display.set_mode(SIZE), pygame.time.Clock()
    font, chance = pygame.font.Font(None, 20), random.Random(1)
    balls = [Ball(chance) for _ in range(1000)]
    with pz.record(in_memory=True) as recording:
        while (index := pz.frame()) != frames and not pygame.event.peek(pygame.QUIT):
            for event in pygame.event.get(pygame.KEYDOWN):
                on_key(event.key)
            with pz.zone("update"):
                move(balls)
                collide(balls)
                if index % 100 == 50:
                    autosave(balls)
            with pz.zone("draw"):
                screen.fill("midnightblue")
                for ball in balls:
                    pygame.draw.circle(screen, "gold", ball.place, RADIUS)
                overlay(screen, font, recording)
            with pz.zone("present"):
                pygame.display.flip()
                clock.tick(60)
        print(recording.frames(budget=1.1 * BUDGET_MS))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None)
