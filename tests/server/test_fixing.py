import pytest

from tests.server.support import Client, Refused, serving

SIDEWAYS = "G28\nG1 X20 F6000\n"


def test_a_refusal_offers_the_fixed_job_only_if_every_fault_has_a_fix(tmp_path):
    with serving(tmp_path, tmp_path / "s"):
        (tmp_path / "gcodes" / "sideways.gcode").write_text(SIDEWAYS)
        (tmp_path / "gcodes" / "hopeless.gcode").write_text(SIDEWAYS + "G29\n")
        client = Client(tmp_path / "s")
        client.call("gcode/subscribe_output", response_template={})

        def buttons():
            lines = [notice["params"]["response"] for notice in client.notices]
            return [line.split("|")[1] for line in lines if line.startswith("// action:prompt_button ")]

        with pytest.raises(Refused, match="out-of-travel"):
            client.run("SDCARD_PRINT_FILE FILENAME=hopeless.gcode")
        with pytest.raises(Refused, match="cannot be allowed"):
            client.run("SDCARD_PRINT_FILE FILENAME=sideways.gcode ALLOW=out-of-travel")
        with pytest.raises(Refused, match="No job"):
            client.run("PRINT_FIXED")
        with pytest.raises(Refused, match="PRINT_FIXED"):
            client.run("SDCARD_PRINT_FILE FILENAME=sideways.gcode")
        (command,) = buttons()
        client.run(command)
        client.until("complete")
        assert client.status("print_stats")["filename"] == "sideways.gcode"
        assert client.status("toolhead")["position"][0] == pytest.approx(20)
        assert (tmp_path / "gcodes" / "sideways.gcode").read_text() == SIDEWAYS
        client.socket.close()
