"""An ordinary librosa program: it finds the tempo and the pitch of a pulsing tone."""

import librosa
import numpy as np

RATE = 22050
tone = librosa.tone(440, sr=RATE, duration=4)
audio = tone * np.exp(-8 * (np.arange(tone.size) / RATE % 0.5))

tempo, beats = librosa.beat.beat_track(y=audio, sr=RATE, hop_length=256)
pitch, _, _ = librosa.pyin(audio, sr=RATE, fmin=220, fmax=880, resolution=0.5)
print(f"{len(beats)} beats at {np.mean(tempo):.0f} a minute, {np.nanmedian(pitch):.0f} Hz")
