"""The plugin in a real napari window. `make test-viewer` installs what these tests need."""

import shlex
import threading

import numpy as np
import pytest
import tifffile

import surenet
from surenet import io
from surenet.cli import main

napari = pytest.importorskip("napari")
pytest.importorskip("pytestqt")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def window(qapp, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_CONFIG", str(tmp_path_factory.mktemp("napari") / "settings.yaml"))
        viewer = napari.Viewer()
        yield viewer
        viewer.close()


@pytest.fixture
def viewer(window):
    yield window
    window.layers.clear()
    window.dims.ndisplay = 2


@pytest.fixture
def panel(viewer):
    dock, panel = viewer.window.add_plugin_dock_widget("surenet", "Denoise")
    yield panel
    viewer.window.remove_dock_widget(dock)


@pytest.fixture
def press(panel, qtbot):
    """Click a button, wait for its job, and give the status."""

    def press(button):
        button.native.click()
        qtbot.waitUntil(lambda: not panel.busy, timeout=300_000)
        return panel.status.text()

    return press


@pytest.fixture
def noisy(scene, rng):
    return (scene + rng.normal(0, 20, scene.shape)).astype("f4")


def quick(panel):
    panel.form["model"].value, panel.form["error_map"].value = "fast", False


def shown(viewer, qtbot):
    """Have napari draw, which is when it learns what part of a layer is in view."""
    qtbot.wait(50)
    return viewer.screenshot(flash=False)


def command_of(panel):
    return shlex.split(panel.details.toPlainText().split("Command:\n")[1].split("\n\n")[0])


def test_one_button_gives_three_layers_in_the_images_place(viewer, panel, press, noisy, scene):
    layer = viewer.add_image(noisy, name="cell", scale=(2, 3), translate=(5, 7), rotate=30)
    assert press(panel.denoise).startswith("Done: gaussian noise")
    clean, residual, error = (viewer.layers[f"cell {k}"] for k in ("denoised", "residual", "error"))
    assert np.std(clean.data - scene) < 12
    np.testing.assert_allclose(clean.data + residual.data, noisy, atol=1e-3)
    assert np.mean(np.abs(clean.data - scene) < 1.96 * error.data) > 0.85
    for result in (clean, residual, error):
        np.testing.assert_allclose(result.data_to_world((9, 4)), layer.data_to_world((9, 4)))
    assert (clean.visible, residual.visible, error.visible) == (True, False, False)
    assert clean.contrast_limits == layer.contrast_limits
    assert panel.layer.choices == (layer,)
    assert "Noise: gaussian:sigma=" in panel.details.toPlainText()


def test_the_preview_is_the_full_result_in_the_part_in_view(
    viewer, panel, press, photo, rng, qtbot
):
    stack = photo + rng.normal(0, 20, (3, *photo.shape))
    layer = viewer.add_image(stack, name="z", scale=(4, 2, 2), translate=(8, 10, 20))
    quick(panel)
    viewer.dims.set_point(0, 16)
    camera = getattr(viewer, "scene", viewer).camera
    camera.center, camera.zoom = (0, 10 + 2 * 150, 20 + 2 * 100), 6 * camera.zoom
    shown(viewer, qtbot)
    press(panel.preview)
    assert press(panel.preview).startswith("Preview")
    (preview,) = viewer.layers[1:]
    corner = np.rint(layer.world_to_data(preview.data_to_world((0, 0, 0)))).astype(int)
    box = tuple(map(slice, corner, corner + preview.data.shape))
    assert box[0] == slice(2, 3) and preview.data.size < photo.size / 4
    assert box[1].start < 150 < box[1].stop and box[2].start < 100 < box[2].stop
    press(panel.denoise)
    assert [each.name for each in viewer.layers] == ["z", "z denoised", "z residual"]
    assert np.std(viewer.layers["z denoised"].data[box] - preview.data) < 2


def test_a_lazy_layer_stays_lazy_and_the_plane_in_view_is_ready(viewer, panel, press, noisy):
    reads = []

    def plane(block_id):
        reads.append(block_id[0])
        return np.random.default_rng(block_id[0]).normal(np.resize(noisy, (1, 1024, 64)), 20)

    movie = da.map_blocks(plane, chunks=((1,) * 3000, 1024, 64), meta=np.empty((0, 0, 0)))
    viewer.add_image(movie, name="movie", axis_labels=("t", "y", "x"), contrast_limits=(0, 255))
    viewer.dims.set_point(0, 700)
    quick(panel)
    assert press(panel.denoise).startswith("Done")
    clean = viewer.layers["movie denoised"].data
    # The trials read some 550 frames, and the plane in view needs two windows of 251.
    assert isinstance(clean, da.Array) and len(set(reads)) < len(movie) / 2
    assert isinstance(viewer.layers["movie residual"].data, da.Array)
    assert "Axes: TYX" in panel.details.toPlainText() and "lazy" in panel.details.toPlainText()
    reads.clear()
    assert np.std(clean[700].compute()) < np.std(noisy) and reads == []


def test_a_pyramid_of_maps_gives_a_lazy_pyramid(viewer, panel, press, noisy, scene, tmp_path):
    np.save(tmp_path / "fine.npy", noisy)
    fine = np.load(tmp_path / "fine.npy", mmap_mode="r")
    viewer.add_image([fine, noisy.reshape(32, 2, 32, 2).mean((1, 3))], name="p", multiscale=True)
    panel.form["model"].value = "fast"
    assert press(panel.preview).startswith("Preview")
    assert press(panel.denoise).startswith("Done")
    for kind in ("denoised", "residual", "error"):
        assert [level.shape for level in viewer.layers[f"p {kind}"].data] == [(64, 64), (32, 32)]
    clean = viewer.layers["p denoised"].data[0]
    assert isinstance(clean, da.Array) and np.std(clean.compute() - scene) < 13


def test_colour_looks_the_same_after_denoising(viewer, panel, press, scene, rng, qtbot):
    colour = rng.normal(scene[..., None] * [0.8, 0.5, 0.3] + 30, 6).clip(0, 255).astype("u1")
    viewer.add_image(np.dstack([colour, np.full(scene.shape, 255, "u1")]), name="c")
    before = shown(viewer, qtbot).astype(float)
    panel.form["model"].value = "fast"
    press(panel.denoise)
    viewer.layers["c"].visible = False
    assert 0 < np.abs(shown(viewer, qtbot) - before).mean() < 5
    assert viewer.layers["c residual"].data.shape == (*scene.shape, 3)


@pytest.mark.parametrize("view", ["volume", "side"])
def test_previews_of_other_views(viewer, panel, press, noisy, rng, qtbot, view):
    viewer.add_image(rng.normal(noisy[:32, :32], 20, (12, 32, 32)))
    quick(panel)
    if view == "volume":
        viewer.dims.ndisplay = 3
    else:
        viewer.dims.order = (1, 0, 2)
    shown(viewer, qtbot)
    press(panel.preview)
    assert viewer.layers[-1].data.shape == (8, 32 if view == "volume" else 1, 32)
    viewer.dims.order = (0, 1, 2)


def test_the_work_is_in_a_thread_and_cancel_stops_it(viewer, panel, noisy, qtbot, monkeypatch):
    denoise, resume, tiles = surenet.denoise, threading.Event(), []

    def paused(*arguments, progress, **options):
        def wait(done, total):
            tiles.append(done)
            progress(done, total)
            assert resume.wait(300)

        return denoise(*arguments, progress=wait, tile=16, **options)

    monkeypatch.setattr(surenet, "denoise", paused)
    viewer.add_image(noisy)
    quick(panel)
    panel.denoise.native.click()
    qtbot.waitUntil(lambda: panel.progress.maximum() == 16, timeout=300_000)
    assert panel.progress.value() == 1 and not panel.denoise.enabled
    panel.cancel.native.click()
    resume.set()
    qtbot.waitUntil(lambda: not panel.busy, timeout=300_000)
    assert (panel.status.text(), len(viewer.layers), tiles) == ("Cancelled.", 1, [1, 2])
    assert panel.denoise.enabled


def test_closing_the_panel_stops_its_job(viewer, noisy, qtbot, monkeypatch):
    from qtpy.QtCore import QThreadPool

    from surenet.viewer.panel import Panel

    closed, tiles = threading.Event(), []

    def slow(*_, progress, **__):
        for tile in range(3):
            tiles.append(tile)
            assert closed.wait(300)
            progress(tile + 1, 3)

    monkeypatch.setattr(surenet, "denoise", slow)
    viewer.add_image(noisy)
    panel = Panel(viewer)
    panel.denoise.native.click()
    qtbot.waitUntil(lambda: bool(tiles), timeout=300_000)
    with qtbot.waitSignal(panel.destroyed, timeout=300_000):
        panel.deleteLater()
    closed.set()
    assert QThreadPool.globalInstance().waitForDone(300_000)
    qtbot.wait(50)
    viewer.add_image(noisy)
    assert tiles == [0] and len(viewer.layers) == 2


def test_faults_and_warnings_are_plain_messages(viewer, panel, press, noisy, monkeypatch):
    from qtpy.QtCore import Qt

    assert press(panel.denoise) == "Open an image first."
    viewer.add_image(noisy > 100)
    assert "cannot denoise values of type bool" in press(panel.preview)
    viewer.add_image(noisy.clip(60, 255), name="<b>clipped</b>")
    quick(panel)
    panel.form["axes"].value = "<i>"
    assert press(panel.denoise).startswith("Error: axes '<I>' names 3 axes")
    assert panel.status.textFormat() == Qt.TextFormat.PlainText
    panel.form["axes"].value = ""
    press(panel.preview)
    assert "Warning: " in panel.details.toPlainText() and "clipped" in panel.details.toPlainText()
    monkeypatch.setattr(surenet, "denoise", lambda *_, **__: 1 / 0)
    assert press(panel.denoise) == "Error: ZeroDivisionError: division by zero"


@pytest.mark.parametrize("lazy", [False, True])
def test_the_reader_gives_channels_with_their_scale(viewer, tmp_path, rng, monkeypatch, lazy):
    if lazy:
        monkeypatch.setattr("surenet.io.lazy.LAZY_BYTES", 0)
    data = rng.integers(0, 900, (3, 2, 20, 24)).astype("u2")
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    metadata |= {"PhysicalSizeZ": 0.5, "PhysicalSizeY": 0.1, "PhysicalSizeX": 0.1}
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata=metadata, photometric="minisblack")
    layers = viewer.open(tmp_path / "a.ome.tif", plugin="surenet")
    assert [layer.name for layer in layers] == ["a DAPI", "a GFP"]
    for channel, layer in enumerate(layers):
        assert isinstance(layer.data, da.Array) == lazy
        np.testing.assert_array_equal(layer.data[1, ::2], data[1, channel, ::2])
        np.testing.assert_allclose(layer.scale, [0.5, 0.1, 0.1])
        assert layer.axis_labels == ("Z", "Y", "X") and str(layer.units[0]) == "micrometer"


def test_the_reader_puts_colour_last(viewer, tmp_path, rng):
    data = rng.integers(0, 255, (3, 20, 24)).astype("u1")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", planarconfig="separate")
    (layer,) = viewer.open(tmp_path / "a.tif", plugin="surenet")
    assert layer.rgb
    np.testing.assert_array_equal(layer.data, np.moveaxis(data, 0, -1))


def test_pixels_that_a_file_marks_as_missing_are_kept(viewer, panel, press, noisy, tmp_path):
    noisy[10, 10] = -9999
    tifffile.imwrite(tmp_path / "a.tif", noisy, extratags=[(42113, "s", 0, "-9999")])
    viewer.open(tmp_path / "a.tif", plugin="surenet")
    quick(panel)
    for button, name in (panel.preview, "a preview"), (panel.denoise, "a denoised"):
        press(button)
        assert np.argwhere(viewer.layers[name].data < -100).tolist() == [[10, 10]]


def test_a_damaged_file_gives_a_notification(viewer, tmp_path, monkeypatch):
    messages = []
    monkeypatch.setattr("napari.utils.notifications.show_error", messages.append)
    (tmp_path / "<b>.tif").write_bytes(b"not an image")
    assert viewer.open(tmp_path / "<b>.tif", plugin="surenet") == []
    first, second = messages[0].splitlines()
    assert "<" not in first and "<b>.tif: not a readable TIFF" in second


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
def test_the_command_does_the_same(viewer, panel, press, noisy, rng, tmp_path, suffix):
    path, data = tmp_path / f"it's $a b{suffix}", rng.normal(noisy, 9, (3, 64, 64)).astype("f4")
    if suffix == ".tif":
        tifffile.imwrite(path, data, imagej=True, metadata={"axes": "TYX"})
    else:
        np.save(path, np.moveaxis(data, 0, -1))
    (layer,) = viewer.open(path, plugin="surenet")
    quick(panel)
    panel.form["strength"].value, panel.form["noise"].value = 0.7, "gaussian"
    press(panel.denoise)
    command = command_of(panel)
    assert ("--axes" in command) == (suffix == ".npy") and main(command[1:]) == 0
    for kind in ("denoised", "residual"):
        (image,) = io.read(path.with_name(f"{path.stem}_{kind}{suffix}")).images
        np.testing.assert_allclose(
            viewer.layers[f"{layer.name} {kind}"].data, image.data, atol=0.01
        )


@pytest.fixture
def channels(viewer, panel, noisy, rng, tmp_path):
    data = rng.normal([[noisy, noisy.T]] * 2, 9).clip(0, None).astype("u2")
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 0.1}
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata=metadata, photometric="minisblack")
    quick(panel)
    panel.form["stated"].value = "22"
    return viewer.open(tmp_path / "a.ome.tif", plugin="surenet")


def test_a_result_shows_in_place_of_its_input(viewer, panel, press, channels, qtbot):
    def showing():
        return [layer.name for layer in viewer.layers if layer.visible]

    before = shown(viewer, qtbot)[..., :3].mean()
    panel.layer.value = channels[0]
    press(panel.preview)
    assert showing() == ["a DAPI preview", "a GFP"]
    press(panel.denoise)
    assert showing() == ["a DAPI denoised", "a GFP"]
    assert shown(viewer, qtbot)[..., :3].mean() == pytest.approx(before, rel=0.03)
    viewer.layers["a DAPI denoised"].visible = False
    assert showing() == ["a DAPI", "a GFP"]
    viewer.layers["a DAPI denoised"].visible = True
    press(panel.denoise)
    assert showing() == ["a DAPI denoised [1]", "a GFP"]
    viewer.layers.remove("a DAPI denoised [1]")
    assert showing() == ["a DAPI", "a GFP"]


def test_all_channels_under_a_stated_noise_are_saved_with_their_metadata(
    viewer, panel, press, channels, tmp_path, monkeypatch
):
    def save(name):
        dialog = "surenet.viewer.panel.QFileDialog.getSaveFileName"
        monkeypatch.setattr(dialog, lambda *_: (str(tmp_path / name), ""))
        return press(panel.save)

    assert save("b.ome.tif") == "Press Denoise first."
    press(panel.denoise)
    assert "saved as they were" in save("b.ome.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.ome.tif")[:, 0], channels[0].data)
    panel.form["all_channels"].value = True
    panel.form["stated"].value = "gaussian:sigma=20+gaussian:sigma=24"
    press(panel.denoise)
    assert "Noise: a GFP: gaussian:sigma=24" in panel.details.toPlainText()
    assert "already the input" in save("a.ome.tif")
    assert save("b.ome.tif").startswith("Saved")
    saved = io.read(tmp_path / "b.ome.tif")
    results = [viewer.layers[name].data for name in ("a DAPI denoised", "a GFP denoised [1]")]
    np.testing.assert_array_equal(saved.images[0].data, np.stack(results, 1))
    assert saved.images[0].calibration == io.read(tmp_path / "a.ome.tif").images[0].calibration
    assert saved.provenance["noise"] == "gaussian:sigma=20"


def test_napari_saves_a_layer_without_a_file_with_its_scale(viewer, panel, press, noisy, tmp_path):
    viewer.add_image(noisy, name="c", scale=(0.5, 0.25), units="micrometer")
    quick(panel)
    press(panel.denoise)
    viewer.layers["c denoised"].save(str(tmp_path / "c.tif"), plugin="surenet")
    (image,) = io.read(tmp_path / "c.tif").images
    np.testing.assert_array_equal(image.data, viewer.layers["c denoised"].data)
    assert image.calibration["spacing"] == {"Y": 0.5, "X": 0.25}
    assert image.calibration["units"]["X"] == "µm"


def test_channels_together_with_their_flux_are_the_commands(viewer, panel, press, channels):
    panel.form["together"].value, panel.form["keep_flux"].value = True, 4
    assert press(panel.preview).startswith("Preview")
    assert viewer.layers["a GFP preview"].data.shape == (1, 64, 64)
    assert press(panel.denoise).startswith("Done")
    command = command_of(panel)
    assert {"--keep-flux", "together"} <= set(command)
    assert main([*command[1:], "--dtype", "float32"]) == 0
    expected = tifffile.imread(command[2].replace("a.ome", "a_denoised.ome"))
    for at, layer in enumerate(channels):
        result = viewer.layers[f"{layer.name} denoised"].data
        np.testing.assert_allclose(result, expected[:, at], atol=0.05)
